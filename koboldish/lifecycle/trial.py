"""Loads each new file once in a child process: on some damage llama.cpp aborts, and says no more.

The child imports this module, so its imports are few.
"""

import hashlib
import logging
import os
import pickle
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from koboldish import __version__
from koboldish.errors import InvalidInputError, KoboldishError
from koboldish.llama.context import Context, Feed
from koboldish.llama.embedding import EmbeddingContext
from koboldish.llama.model import Model
from koboldish.llama.options import ContextOptions, ModelOptions
from koboldish.models.progress import OnProgress, Progress, report
from koboldish.split_files import parts_of

log = logging.getLogger(__name__)

_REFUSED = 65  # the child's exit status when its last line says what is wrong
_PYTHON_FAILED = 1
_POLL_SECONDS = 0.05
_SOURCE_LINE = re.compile(r"\.c(?:pp)?:\d+: ")  # ends a path on the builder's machine
_passed: set[str] = set()  # for a cache folder that cannot be written to


def try_out(path: Path, options: ModelOptions, records: Path, on_progress: OnProgress) -> None:
    """Raises InvalidInputError if llama.cpp refuses the model, or dies of it."""
    # Mapped and on the CPU, it takes no memory from a model that is still serving.
    options = ModelOptions(repack=False, loras=options.loras, overrides=options.overrides)
    key = _key(path, options)
    if key in _passed or (records / key).exists():
        return
    try:
        status, last_line = _run_child(path, options, on_progress)
    except OSError as error:
        status, last_line = _PYTHON_FAILED, str(error)
    if status == _PYTHON_FAILED:  # no crash: the real load can survive it, or explain it
        log.warning("%s could not be tried first, and is loaded unchecked: %s", path, last_line)
        return
    if status == _REFUSED:
        raise InvalidInputError(last_line)
    if status:
        cause = _SOURCE_LINE.split(last_line)[-1] or f"status {status}"
        raise InvalidInputError(
            f"llama.cpp crashed on {path} ({cause}), so it is probably damaged. "
            "Download it again or choose another model."
        )
    _passed.add(key)
    with suppress(OSError):
        records.mkdir(parents=True, exist_ok=True)
        (records / key).touch()


def _key(path: Path, options: ModelOptions) -> str:
    files = [*map(path.with_name, parts_of(path.name)), *(lora for lora, _ in options.loras)]
    stamps = [
        (each.st_size, each.st_mtime_ns) for each in map(Path.stat, filter(Path.exists, files))
    ]
    return hashlib.sha256(ascii((__version__, path, options, stamps)).encode()).hexdigest()[:32]


def _run_child(path: Path, options: ModelOptions, on_progress: OnProgress) -> tuple[int, str]:
    command, environment = [sys.executable, "--trial-load"], dict(os.environ)  # see entry.py
    if not getattr(sys, "frozen", False):
        command = [sys.executable, "-P", "-m", __name__]
        search_path = [str(Path(__file__).parents[2]), environment.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the parent, and must not look like a crash
    ) as child:
        assert child.stdin
        pickle.dump((path, options), child.stdin)
        try:
            while True:
                report(on_progress, Progress("checking", path.name, 0, 0))
                with suppress(subprocess.TimeoutExpired):
                    said = child.communicate(timeout=_POLL_SECONDS)[1].decode(errors="replace")
                    return child.returncode, said.strip().rpartition("\n")[2]
        finally:
            child.kill()


def run_as_child() -> int:
    _crash_quietly()
    try:
        _exercise(*pickle.load(sys.stdin.buffer))
    except InvalidInputError as error:
        sys.stderr.buffer.write(b"\n" + str(error).replace("\n", " ").encode(errors="replace"))
        return _REFUSED
    except KoboldishError:
        pass  # too little memory, say: the real load may have more, or will explain
    return 0


def _exercise(path: Path, options: ModelOptions) -> None:
    with Model(path, options) as model:
        tokens = model.tokenize("A trial, 模型.\n", add_bos=True)[:2]
        if model.generates:
            with Context(model, ContextOptions(size=32, batch_size=32)) as context:
                context.decode([Feed(context.sequences[0], tokens, outputs=1)])
        else:
            with EmbeddingContext(model, size=32, threads=0) as embedding:
                embedding.embed([tokens])


def _crash_quietly() -> None:
    """With no core file and no dialog."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    sys.exit(run_as_child())
