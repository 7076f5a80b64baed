"""Fills a small disk under a running server: a private tmpfs, or the one in --small-disk."""

import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from bench.endurance.ledger import Ledger
from buildtools import ROOT
from tests.support.server import wait_until
from tests.support.tiny import write_tiny_model

_ROUNDS = 10
_MOST_WRITES = 5000  # before the disk must be full
_LARGEST_DISK = 2**30
_ADVICE = "Mount a RAM disk of 64 MiB to 1 GiB that nothing else uses, and name it in --small-disk."


def run(arguments: Namespace) -> None:
    if arguments.small_disk is None:
        _run_again_with_a_tmpfs(arguments.seed)
        return
    if shutil.disk_usage(arguments.small_disk).total > _LARGEST_DISK:
        raise SystemExit(f"{arguments.small_disk} is on a disk too large to fill. {_ADVICE}")
    with (
        tempfile.TemporaryDirectory() as models,
        tempfile.TemporaryDirectory(dir=arguments.small_disk) as home,
    ):
        ledger = Ledger(Path(home), write_tiny_model(Path(models), "llama"), arguments.seed)
        for _ in range(_ROUNDS):
            _fill_and_free(ledger, Path(home, "ballast"))
        ledger.conclude("A full disk")


def _run_again_with_a_tmpfs(seed: int) -> None:
    """Only that process sees the mount, which ends with it, and it needs no root."""
    if not shutil.which("unshare"):
        raise SystemExit(f"This system cannot make a private disk. {_ADVICE}")
    with tempfile.TemporaryDirectory() as folder:
        script = 'mount -t tmpfs -o size=64m tmpfs "$0" || exit 32; exec "$@" --small-disk "$0"'
        again = [sys.executable, "-m", "bench", "full-disk", "--seed", str(seed)]
        if subprocess.call(["unshare", "-rm", "sh", "-c", script, folder, *again], cwd=ROOT):
            raise SystemExit(f"It failed. If no tmpfs could be mounted: {_ADVICE}")


def _fill_and_free(ledger: Ledger, ballast: Path) -> None:
    with ledger.server() as server:
        story = ledger.new_story(server)
        assert ledger.generate(server).status == 200
        _fill(ballast, leaving=ledger.rng.randrange(500_000))
        saves = (ledger.save(server, story) for _ in range(_MOST_WRITES))
        refused = next(save for save in saves if save.status != 200)
        assert "free space" in refused.error, refused.text
        assert ledger.generate(server).status == 200
        wait_until(lambda: "Cannot write the prompt cache" in server.log)
        ledger.check_stories(server)
        ledger.tally["full disks"] += 1
        if ledger.rng.random() < 0.5:
            ballast.unlink()
            assert ledger.save(server, story).status == 200, "saving did not resume"
            ledger.tally["times that saving resumed"] += 1
            return
        server.process.kill()
    with ledger.server():
        ledger.tally["kills and starts with the disk still full"] += 1
    ballast.unlink()


def _fill(ballast: Path, leaving: int) -> None:
    with ballast.open("wb", buffering=0) as file:
        with suppress(OSError):
            while file.write(bytes(2**20)):
                pass
        file.truncate(max(0, file.tell() - leaving))
