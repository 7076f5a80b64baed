"""What koboldish.py does. Once set up, it only compares two stamps before handing over."""

import os
import subprocess
import sys
from typing import NoReturn

from buildtools import ROOT, environment
from buildtools.cache import digest, digest_files, is_done, processor
from buildtools.commands import exit_on_failure

PACKAGE = ROOT / "koboldish" / "llama"
STAMP = PACKAGE / "lib" / "shim.done"


def native_state() -> str:
    """Changes whenever the shim or llama.cpp's libraries may need building."""
    recipes = [ROOT / "buildtools" / name for name in ("llama_cpp.py", "source.py")]
    sources = [file for file in (ROOT / "native").rglob("*") if file.is_file()]
    choices = [os.environ.get(name, "") for name in ("KOBOLDISH_GPU", "KOBOLDISH_LLAMA_CPP")]
    python = (environment.FOLDER / "pyvenv.cfg").read_text(errors="replace")
    return digest([digest_files(sorted(recipes + sources)), processor(), python, *choices])


def launch(arguments: list[str]) -> NoReturn:
    with exit_on_failure():
        environment.install()
        if not is_done(STAMP, native_state()) or not any(PACKAGE.glob("_shim.*")):
            setup = [str(environment.PYTHON), "-m", "buildtools", "setup"]
            if status := subprocess.call(setup, cwd=ROOT):
                sys.exit(status)
    environment.hand_over("koboldish", arguments)
