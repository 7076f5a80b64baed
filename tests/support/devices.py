"""Loading as the program does, workers on loopback, and what every device must get right."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from koboldish.devices.loading import open_model
from koboldish.engine.request import Reuse
from koboldish.llama.model import Model
from koboldish.settings.command_line import read_settings
from tests.support.roleplay import Chat
from tests.support.server import ROOT, TIMEOUT
from tests.support.watched import WatchedEngine, cold_logits, drift, options

NOISE = 0.02

each_splicing_case = pytest.mark.parametrize(
    ("architecture", "layers", "context"),
    [
        ("llama", 99, {}),
        ("llama", 99, {"flash_attention": False}),
        ("llama", 99, {"kv_type": "q8_0"}),
        ("llama", 99, {"kv_type": "bf16"}),
        ("llama", 99, {"offload_kv": False}),
        ("llama", 2, {}),
        ("gemma3", 99, {}),
        ("qwen2vl", 99, {}),
        ("qwen35", 99, {}),
    ],
    ids=str,
)


def load(path, *flags, draft=None):
    defaults = ["--contextsize", 640, "--batchsize", 128, "--threads", 1, "--cachedisk", 0]
    settings, _ = read_settings(list(map(str, [*defaults, *flags])))
    return open_model(path, settings, cache_folder=path.parent, draft=draft)


def load_for_splicing(path, *flags):
    """Its engine runs no idle check, which would share the device with the test's own engine."""
    return load(path, "--reuse", "always", *flags)


def program(*flags):
    return [sys.executable, "-m", "koboldish", "--threads", "1", *map(str, flags)]


def run_program(*flags, env=None):
    return subprocess.run(
        program(*flags), cwd=ROOT, env=env, capture_output=True, encoding="utf-8", timeout=TIMEOUT
    )


@dataclass
class Worker:
    address: str
    process: subprocess.Popen


@contextmanager
def worker(*flags):
    command = program("--rpcworker", 0, *flags)
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            line = process.stderr.readline()
            assert "Lending" in line, line + process.stderr.read()
            yield Worker(re.search(r" at (\S+)\. ", line)[1], process)
        finally:
            process.kill()


def assert_splices_as_the_cpu_reads(model, **context):
    """For a blind model. Cells scroll in place, then go to RAM and come back."""
    settings = options(context=context, cache={"reuse": Reuse.ALWAYS})
    with WatchedEngine(model, settings) as engine, Model(model.path) as on_cpu:
        chats = [Chat(model, seed, messages=24) for seed in (0, 1)]
        for chat in chats:
            chat.say(engine)
        for chat in (chats[1], chats[0], chats[0]):
            usage = chat.say(engine)
            assert usage.spliced_tokens > usage.prompt_tokens / 2
            trace = engine.traces[-1]
            reply, logits = trace.steps[-1]
            cold = cold_logits(on_cpu, engine.options.context, trace.prompt + reply)
            assert drift(logits, cold) < NOISE
