"""What the costliest requests take, just within each limit and far past it."""

import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from bench.endurance.own_server import own_server
from bench.report import Table
from buildtools.source import stock_source
from tests.support.chat import write_polyglot

MAX_SECONDS = 60  # of processor time
MAX_MIB = 2048

_GENERATE, _COMPLETE, _CHAT = "/api/v1/generate", "/v1/completions", "/v1/chat/completions"
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}  # only /noscript minds


def _past_a_limit() -> dict[str, tuple[str, Any]]:
    variables = dict.fromkeys(range(400_000), 0)
    return {
        "a body of 64 MiB": (_GENERATE, bytes(2**26)),
        "JSON 30 million deep": (_GENERATE, b"[" * 30_000_000),
        "15 million JSON values": (_GENERATE, b"[" + b"0," * 15_000_000),
        "a form of 8 million fields": ("/noscript", b"a=1&" * 8_000_000),
        "16 MB of biases": (_GENERATE, {"logit_bias": [["1" * 4096, 1]] * 4096}),
        "a grammar of 8 billion steps": (_GENERATE, {"grammar": "root ::= ." + "{2000}" * 3}),
        "an enum of 900,000": (_GENERATE, {"grammar": {"enum": list(range(900_000))}}),
        "400,000 template variables": (_CHAT, _chat(1) | {"chat_template_kwargs": variables}),
        "300,000 messages": (_CHAT, _chat(300_000)),
    }


def _within_the_limits() -> dict[str, tuple[str, Any]]:
    schema = {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(45)}}
    tools = [{"function": {"name": f"t{n}", "parameters": schema}} for n in range(512)]
    steering = {
        "grammar": 'root ::= "' + "a" * 1000 + '"{1300}',
        "logit_bias": [["1" * 60, 1]] * 4096,
        "banned_tokens": [f"{n:60}" for n in range(4096)],
        "dry_sequence_breakers": [f"e{n}" for n in range(256)],
        "dry_multiplier": 1,
    }
    return {
        "a prompt of 30 MB": (_GENERATE, {"prompt": "a b " * 7_500_000}),
        "128 choices with the largest grammar and lists": (_COMPLETE, steering | {"n": 128}),
        "20,000 system messages": (_CHAT, _chat(20_000)),
        "512 tools of 45 parameters": (_CHAT, _chat(1) | {"tools": tools}),
    }


def _chat(messages: int) -> dict[str, Any]:
    return {"messages": [{"role": "system", "content": "a"}] * messages}


def run(arguments: Namespace) -> None:
    table = Table("One request", "What", "Status", "Processor (s)", "Memory (MiB)")
    with tempfile.TemporaryDirectory() as folder:
        model = write_polyglot(Path(folder, "model.gguf"), stock_source())
        for name, (path, body) in (_past_a_limit() | _within_the_limits()).items():
            with own_server(Path(folder), model, "--genlimit", 1) as server:
                table.row(name, *_cost(server, path, body))


def _cost(server: Any, path: str, body: Any) -> tuple[int, float, int]:
    process = psutil.Process(server.process.pid)
    seconds_before, bytes_before = sum(process.cpu_times()[:2]), process.memory_info().rss
    seconds, mib = 0.0, 0
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.post, path, body, _FORM)
        while not answer.done():
            time.sleep(0.005)
            seconds = sum(process.cpu_times()[:2]) - seconds_before
            mib = max(mib, (process.memory_info().rss - bytes_before) >> 20)
            if seconds > MAX_SECONDS or mib > MAX_MIB:
                process.kill()
                raise SystemExit(f"The next request was stopped at {seconds:.0f} s and {mib} MiB.")
    assert answer.result().status < 500, answer.result().text
    return answer.result().status, seconds, mib
