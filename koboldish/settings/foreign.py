"""KoboldCpp's flags that have no setting here. None of them stops a start.

They are those of its release 1.124 and earlier. Each string lists flags without their dashes.
One that ends in = takes values.
"""

from typing import NamedTuple


class Missing(NamedTuple):
    feature: str
    asks: str  # flags that ask for the feature
    tunes: str = ""  # every saved config holds these, so there they are not worth a warning


MISSING = (
    Missing(
        "other GPU tuning",
        "useclblast= moecache= moe-cache-mib=",
        "pipelineparallel nopipelineparallel embeddingsgpu nommq draftgpusplit=",
    ),
    Missing(
        "making images",
        "sdmodel= sdconfig=",
        "sdthreads= sdclamped= sdclampedsoft= sdt5xxl= sdclip1= sdclip2= sdclipl= sdclipg= "
        "sdphotomaker= sdupscaler= sdflashattention sdoffloadcpu sdvaecpu sdclipgpu sdconvdirect= "
        "sdvae= sdvaeauto sdquant= sdlora= sdloramult= sdtiledvae= sdnotile sdgendefaults= "
        "sdmaingpu= sdaudiovae= sdclipdevice= sdllm= sdvaedevice= sdvramlimit=",
    ),
    Missing(
        "speech and music",
        "whispermodel= ttsmodel= musicllm= musicdiffusion=",
        "ttswavtokenizer= ttsgpu ttsmaxlen= ttsthreads= ttsdir= musicembeddings= musicvae= "
        "musiclowvram",
    ),
    Missing(
        "the AI Horde",
        "hordekey= hordeconfig=",
        "hordemodelname= hordeworkername= hordemaxctx= hordegenlen=",
    ),
    Missing("Kobold Lite's extras", "websearch multiplayer savedatafile= preloadstory= mcpfile="),
    Missing(
        "switching models by a request's model field",
        "routermode autoswapmode",
        "baseconfig= reqtimeout= autoswapthreshold=",
    ),
    Missing("tunnels", "remotetunnel", "nocertify"),
    Missing("running a command when ready", "onready=", "allow-config-onready"),
    Missing("overruling a request's fields", "gendefaultsoverwrite"),
    Missing(
        "other model tuning",
        "overridenativecontext= forceversion= moeexperts= usedirectio directio direct-io "
        "rpccache= paralleltotalcontext= parallel-total-context=",
        "swapadding= lazy-mode= lazymode=",
    ),
    Missing(
        "its launcher and tools",
        "showgui analyze= unpack= exporttemplate= testmemory highpriority foreground "
        "agent agentload=",
        "ignoremissing downloaddir=",
    ),
)

# These ask for what koboldish does anyway.
NEEDLESS = (
    "noavx2 usemmap smartcache= smartcontext jinja jinja_tools jinja-tools jinjatools skiplauncher"
)
SHORT_FLAGS = {"usedirectio": ("-dio",)}


def names_in(flags: str) -> list[str]:
    return [flag.removesuffix("=") for flag in flags.split()]


def all_entries() -> list[str]:
    return " ".join([NEEDLESS, *(f"{each.asks} {each.tunes}" for each in MISSING)]).split()


def describe_missing(names: set[str]) -> str:
    """One line for all that were asked for, or "" if none was."""
    parts = []
    for feature, asks, tunes in MISSING:
        if used := [f"--{name}" for name in names_in(f"{asks} {tunes}") if name in names]:
            parts.append(f"{', '.join(used)} ({feature})")
    return f"Ignored, since koboldish lacks them: {'; '.join(parts)}." if parts else ""
