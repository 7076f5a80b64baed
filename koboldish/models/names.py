"""What the names of repositories and GGUF files say. Nothing here touches a disk or a network."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import quote, unquote

from koboldish.errors import InvalidInputError
from koboldish.split_files import SPLIT, parts_of

STARTER = "HuggingFaceTB/SmolLM2-360M-Instruct"
PREFERRED_QUANTS = ("Q4_K_M", "Q4_K_S", "IQ4_XS", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")

REPOSITORY = r"(?P<repository>\w[\w.-]*/\w[\w.-]*)"
HUB_NAME = re.compile(rf"(?:hf\.co/)?{REPOSITORY}(?::(?P<wanted>[\w./+%~-]+))?", re.ASCII)
HUB_ADDRESS = re.compile(
    rf"(?:https?://)?(?:huggingface|hf)\.co/{REPOSITORY}"
    r"(?:/(?:blob|resolve)/main/(?P<wanted>[^?#]+)|/tree/main|/)?(?:[?#].*)?",
    re.ASCII,
)
QUANT = re.compile(r"(?<![A-Z0-9])(?:[IT]?Q\d(?:_[A-Z0-9]+)*|B?F16|F32|MXFP4)(?![A-Z0-9])")
DRAFT_SIDECAR = re.compile(r"^(?:mtp|eagle3|dflash|dspark)-", re.IGNORECASE)
# These sit beside a model in its repository, and cannot be run alone.
COMPANION = re.compile(
    rf"mmproj|^\._|{DRAFT_SIDECAR.pattern}|^imatrix|[._-]imatrix\.gguf$", re.IGNORECASE
)


@dataclass(frozen=True)
class HubName:
    repository: str
    wanted: str = ""
    """A quantization or a file name; empty for the default."""

    def __str__(self) -> str:
        return f"{self.repository}:{quote(self.wanted)}" if self.wanted else self.repository


def parse_hub_name(name: str) -> HubName | None:
    if name.lower() == "starter":
        return HubName(STARTER)
    match = HUB_ADDRESS.fullmatch(name) or HUB_NAME.fullmatch(name)
    if match is None or match["repository"].lower().endswith((".gguf", ".safetensors", ".bin")):
        return None
    return HubName(match["repository"], unquote(match["wanted"] or ""))


def stays_inside(name: str) -> bool:
    path = PureWindowsPath(name)  # knows both separators, and drives
    return not path.anchor and ".." not in path.parts


def title_of(name: str) -> str:
    """A file's name without its suffix and part number."""
    split = SPLIT.fullmatch(name)
    return split["stem"] if split else PurePosixPath(name).stem


def quant_of(name: str) -> str:
    found = QUANT.findall(name.upper())
    return found[-1] if found else ""


def models_among(names: Iterable[str]) -> list[str]:
    """The first file of each runnable model, plainest name first."""
    ggufs = [name for name in names if name.lower().endswith(".gguf")]
    firsts = {parts_of(name)[0] for name in ggufs if not COMPANION.search(PurePosixPath(name).name)}
    return sorted(firsts, key=lambda name: (len(name), name))


def choose_model(names: Iterable[str], wanted: str) -> str | None:
    """The first file of the model that is wanted, or of the best default."""
    models = models_among(names)
    if not wanted:
        preferred = (
            name for quant in PREFERRED_QUANTS for name in models if quant_of(name) == quant
        )
        # Failing those, a quantized file before an unquantized one.
        return next(preferred, min(models, key=lambda n: "Q" not in quant_of(n), default=None))
    wanted = parts_of(wanted)[0].upper()
    for name in models:
        if quant_of(name) == wanted or f"/{name.upper()}".endswith(f"/{wanted}"):
            return name
        if "-" in wanted and re.search(rf"{re.escape(wanted)}[.-]", name.upper()):  # UD-Q4_K_XL
            return name
    return None


def not_offered(name: HubName, names: Iterable[str]) -> InvalidInputError:
    offered = sorted({quant_of(file) or file for file in models_among(names)})
    return InvalidInputError(
        f"{name.repository} has no {name.wanted}. Choose one of: {', '.join(offered)}."
    )
