"""Every setting. The names are KoboldCpp's wherever it has one."""

# ruff: noqa: RUF009 - `setting` returns a dataclass field

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from msgspec import Meta

from koboldish.engine.request import Reuse
from koboldish.settings.flags import flags_of, setting, switch

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
ContextSize = Annotated[int, Meta(ge=256, le=2**20)]
Threads = Annotated[int, Meta(le=512)]
KvType = Literal["f16", "bf16", "q8_0", "q5_1", "q4_0", "0", "1", "2", "3"]
Rope = Annotated[tuple[Annotated[float, Meta(ge=0, le=1e12)], ...], Meta(max_length=2)]
Shares = tuple[Annotated[float, Meta(ge=0, le=1e9)], ...]
Layers = Annotated[int, Meta(ge=-1, le=2**31 - 1)]
PictureTokens = Annotated[int, Meta(ge=-1, le=16384)]
Effort = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh"]
JsonObject = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class _Model:
    """Model"""

    model: str = setting(
        "",
        "MODEL",
        "A GGUF file, a safetensors folder, a Hugging Face owner/repo[:quant], or starter. "
        "Default: the last one.",
        "-m",
    )
    nomodel: bool = switch("Start without a model.")
    contextsize: ContextSize = setting(
        8192, "TOKENS", "How much the model sees: prompt and reply together.", "--ctx-size", "-c"
    )
    lora: tuple[str, ...] = setting((), "FILE", "LoRA adapters, as GGUF files.")
    loramult: Annotated[float, Meta(ge=-100, le=100)] = setting(
        1.0, "N", "How strongly the adapters apply."
    )
    ropeconfig: Rope = setting(
        (),
        "N",
        "RoPE's frequency scale, then its base (10000). A scale of 0 keeps the model's.",
    )
    overridekv: str = setting(
        "", "KEY=TYPE:VALUE", "Replace GGUF metadata; commas separate entries.", "--override-kv"
    )
    embeddingsmodel: str = setting("", "MODEL", "The model for embeddings, if not the main one.")
    embeddingsmaxctx: Count = setting(
        0, "TOKENS", "The longest text to embed. 0: what the model was trained on, up to 4096."
    )


@dataclass(frozen=True, kw_only=True)
class _Pictures:
    """Pictures"""

    mmproj: str = setting(
        "",
        "FILE",
        "The model's projector: a GGUF, or an owner/repo. Default: the one beside the model.",
        "-mm",
    )
    nommproj: bool = switch("Load and download no projector.", "--no-mmproj")
    mmprojcpu: bool = switch("Keep the projector off the GPU.", "--no-mmproj-offload")
    visionmaxres: int = setting(
        1024, "PIXELS", "A picture's longer side is scaled down to this: from 512 to 2048."
    )
    visionmintokens: PictureTokens = setting(
        -1, "TOKENS", "The fewest for a picture, where that can vary.", "--image-min-tokens"
    )
    visionmaxtokens: PictureTokens = setting(
        -1, "TOKENS", "The most. -1: as the projector has it.", "--image-max-tokens"
    )


@dataclass(frozen=True, kw_only=True)
class _Speed:
    """Speed and memory"""

    threads: Threads = setting(
        0, "N", "Threads for writing. 0: one for each performance core that is free.", "-t"
    )
    blasthreads: Threads = setting(
        0,
        "N",
        "Threads for reading. 0: as --threads.",
        "--batchthreads",
        "--threadsbatch",
        "--threads-batch",
    )
    batchsize: Annotated[int, Meta(le=16384)] = setting(
        512, "TOKENS", "Tokens read at a time.", "--blasbatchsize", "--batch-size", "-b"
    )
    ubatchsize: Annotated[int, Meta(le=16384)] = setting(
        -1, "TOKENS", "Above 0, it lowers --batchsize.", "--ubatch-size", "-ub"
    )
    parallelrequests: Count = setting(
        4,
        "N",
        "How many requests may run together, up to 16.",
        "--continuous-batching",
        "--contbatch",
    )
    flashattention: bool = switch("Insist on flash attention.", "--flash-attn", "-fa")
    noflashattention: bool = switch("Turn flash attention off.", "--no-flash-attn", "-nofa")
    quantkv: KvType = setting(
        "f16", "TYPE", "The KV cache's type: f16 (or 0), q8_0 (1), q4_0 (2), bf16 (3) or q5_1."
    )
    noswa: bool = switch(
        "Give a sliding-window model a full-size KV cache, as llama.cpp's --swa-full does.",
        "--swa-full",
    )
    useswa: bool = switch("Keep only the window, even of the few models that then cannot splice.")
    nommap: bool = switch("Read the model into memory instead of mapping its file.", "--no-mmap")
    usemlock: bool = switch("Keep the model from being swapped out.", "--mlock")
    draftmodel: str = setting(
        "",
        "MODEL",
        "A small model of the same vocabulary, for speculative decoding.",
        "--model-draft",
        "-md",
    )
    draftamount: Annotated[int, Meta(ge=1, le=512)] = setting(
        8,
        "TOKENS",
        "The most tokens that it drafts at a time. Multi-token heads draft 3 at most.",
        "--draft-max",
        "--draft-n",
        "--spec-draft-n-max",
    )
    usemtp: bool = switch("Draft with the model's own multi-token heads, if it has them.")
    nongramdraft: bool = switch("No speculative decoding from the prompt's own n-grams.")


@dataclass(frozen=True, kw_only=True)
class _Devices:
    """GPUs and other machines"""

    gpulayers: Layers = setting(
        -1,
        "N",
        "Layers on the GPU. -1: as many as fit.",
        "--gpu-layers",
        "--n-gpu-layers",
        "-ngl",
        bare=-1,
    )
    autofit: bool = switch(
        "Fit, whatever --gpulayers and the flags that place tensors say.", "--fit", "-fit"
    )
    autofitpadding: Count = setting(1024, "MIB", "What fitting leaves free on each device.")
    usecpu: bool = switch("Use no GPU of this machine.", "--noblas", "--failsafe")
    usecuda: tuple[str | int, ...] | None = setting(
        None,
        "WORD",
        "Use CUDA. Words: a GPU's number, lowvram.",
        "--usecublas",
        "--usehipblas",
        bare=(),
    )
    usevulkan: tuple[Count, ...] | None = setting(
        None, "N", "Use Vulkan, on these GPUs or on all.", bare=()
    )
    device: str = setting(
        "", "NAME,...", "The devices to use, as --listdevices names them.", "-dev", "--rpcdevice"
    )
    listdevices: bool = switch("List the devices, and exit.", "--list-devices")
    tensor_split: Shares = setting(
        (), "SHARE", "Each device's share of the layers.", "--tensorsplit", "--tensor-split", "-ts"
    )
    splitmode: Literal["layer", "none", "row", "tensor"] = setting(
        "layer",
        "layer|none",
        "How devices share a model. none: --maingpu takes it all.",
        "--split-mode",
        "-sm",
    )
    maingpu: Layers = setting(
        -1, "N", "The one GPU to use, with --splitmode none.", "--main-gpu", "-mg"
    )
    lowvram: bool = switch("Keep the KV cache in main memory.", "--no-kv-offload", "-nkvo")
    moecpu: Annotated[int, Meta(ge=0, le=9999)] = setting(
        0,
        "N",
        "Keep the experts of the first N layers on the CPU.",
        "--n-cpu-moe",
        "-ncmoe",
        bare=999,
    )
    ffncpu: Annotated[int, Meta(ge=0, le=9999)] = setting(
        0, "N", "The same for dense feed-forward weights.", "--n-cpu-ffn", "-ncffn", bare=999
    )
    overridetensors: str = setting(
        "", "PATTERN=DEVICE,...", "Place the tensors whose names match.", "--override-tensor", "-ot"
    )
    draftgpulayers: Layers = setting(
        -1,
        "N",
        "The draft model's layers on the GPU. -1: all.",
        "--gpu-layers-draft",
        "--n-gpu-layers-draft",
        "-ngld",
    )
    rpc: str = setting(
        "", "HOST:PORT,...", "Spread the model over these workers too.", "--rpctargets"
    )
    rpcworker: str = setting(
        "",
        "[HOST:]PORT",
        "Be a worker for --rpc, on 127.0.0.1:50052 unless told otherwise. It has no password.",
        bare="50052",
    )
    rpcmode: Literal["", "disabled", "connect", "host"] = setting(
        "", "MODE", "host: --rpcworker at the address below. connect or disabled: --rpc, or not."
    )
    rpchost: str = setting("127.0.0.1", "ADDRESS", "For --rpcmode host.")
    rpcport: Annotated[int, Meta(ge=0, le=65535)] = setting(5551, "PORT", "Likewise.")


@dataclass(frozen=True, kw_only=True)
class _Cache:
    """Cache"""

    reuse: Reuse = setting(
        Reuse.SPLICE,
        "splice|exact|off|always",
        "How far to go in reusing text that was read before. always: skip the splice check.",
    )
    noshift: bool = switch("The same as --reuse exact.", "--no-context-shift")
    nofastforward: bool = switch("The same as --reuse off.")
    noidlereads: bool = switch(
        "After what may have been an edit, do not read the chat again while idle. Saves a battery."
    )
    cacheram: Count | None = setting(
        None, "MIB", "Memory for the prompt cache. Default: to suit what is free.", "--cache-ram"
    )
    cachedisk: Count | None = setting(
        None, "MIB", "Disk for the cache, which holds chat text. 0: none. Default: to suit."
    )
    clearcache: bool = switch("Delete the disk cache of every model. With no model, then exit.")


@dataclass(frozen=True, kw_only=True)
class _Text:
    """Text"""

    defaultgenamt: Annotated[int, Meta(ge=1, le=2**20)] = setting(
        896, "TOKENS", "The reply's length where a request names none; at most half the context."
    )
    genlimit: Count = setting(0, "TOKENS", "The longest reply. 0: no limit.", "--promptlimit")
    gendefaults: JsonObject | None = setting(
        None, "JSON", "Generation fields for requests that leave them out."
    )
    nobostoken: bool = switch("Add no BOS token to prompts.")
    enableguidance: bool = switch("Allow negative prompts. This doubles the KV cache.")
    chattemplate: str = setting(
        "",
        "NAME|FILE",
        "A template in the GGUF by its name, chatml, or a Jinja file.",
        "--jinjatemplate",
        "--chat-template",
        "--chat-template-file",
    )
    jinja_kwargs: JsonObject | None = setting(
        None,
        "JSON",
        "Variables for the chat template.",
        "--jinja-kwargs",
        "--jinjakwargs",
        "--chat-template-kwargs",
    )
    jinjathink: Literal["default", "true", "false", "1", "0"] = setting(
        "default", "true|false", "Whether the model thinks, where a request does not say."
    )
    reasoningeffort: Effort = setting(
        "default", "LEVEL", "Likewise: none, minimal, low, medium, high or xhigh."
    )
    chatcompletionsadapter: str | JsonObject = setting(
        "AutoGuess", "FILE|NAME", "A KoboldCpp adapter, whose tags replace the model's own."
    )
    spminfill: bool = switch("Fill in the middle with the suffix first.", "--spm-infill")


@dataclass(frozen=True, kw_only=True)
class _Server:
    """Server"""

    port: Annotated[int, Meta(ge=0, le=65535)] = setting(5001, "PORT", "0: any free port.")
    host: str = setting(
        "", "ADDRESS", "Where to listen. Default: this machine only. 0.0.0.0: your network too."
    )
    password: str = setting(
        "", "KEY", "The API key that clients must send. Default: $KCPP_PASSWORD."
    )
    adminpassword: str = setting(
        "", "KEY", "Lets other machines use the admin routes. Default: $KCPP_ADMINPASSWORD."
    )
    admin: bool = switch("Tell KoboldCpp's clients that they may offer the admin routes.")
    admindir: str = setting("", "FOLDER", "The models and configs that those routes offer.")
    adminunloadtimeout: Count = setting(
        0,
        "SECONDS",
        "Unload a model that is idle this long, until the next request. 0: never.",
        "--idleunload",
    )
    singleinstance: bool = switch("Take the port from an earlier server that has this flag too.")
    cors: tuple[str, ...] = setting((), "ORIGIN", "Other sites whose pages may use the API.")
    allowhost: tuple[str, ...] = setting(
        (), "NAME", "Further names that this server goes by, such as a tunnel's."
    )
    ssl: tuple[str, ...] = setting((), "FILE", "Serve HTTPS, with a certificate and its key (PEM).")
    multiuser: Count = setting(
        1, "N", "Requests running and waiting together. 1: up to 64. 0: one only.", bare=1
    )
    queuelimit: Count = setting(0, "N", "Requests that may wait. 0: as --multiuser has it.")
    ratelimit: Count = setting(0, "SECONDS", "The least time between one address's generations.")
    maxrequestsize: Annotated[int, Meta(ge=1)] = setting(32, "MIB", "The largest request.")


@dataclass(frozen=True, kw_only=True)
class _Program:
    """Program"""

    config: str = setting("", "FILE", "A .kcpps file of settings. Flags beat it.")
    exportconfig: str = setting("", "FILE", "Write these settings as a .kcpps file, and exit.")
    datadir: str = setting(
        "", "FOLDER", "Where models, stories and the cache go. Default: the system's folders."
    )
    launch: bool = switch("Open the page in a browser.")
    cli: bool = switch("Chat in the terminal, without a server.")
    prompt: str = setting(
        "",
        "TEXT",
        "Print one completion of this text, and exit. With --cli: the system message.",
        "-p",
    )
    benchmark: str = setting(
        "",
        "FILE",
        "Measure this machine on a full context, and exit. Adds a row to a CSV file, if given.",
        bare="stdout",
    )
    checkreuse: bool = switch("Check how well this model splices, print the figures, and exit.")
    quiet: bool = switch("Log no line for each request.")
    debugmode: int = setting(0, "N", "1: log prompts, replies and llama.cpp's own lines.", bare=1)


@dataclass(frozen=True, kw_only=True)
class Settings(_Model, _Pictures, _Speed, _Devices, _Cache, _Text, _Server, _Program):
    pass


FLAGS = {flag.name: flag for flag in flags_of(Settings)}
# The rest are settled for as long as the program runs.
RELOADABLE = frozenset(
    field.name
    for group in (_Model, _Pictures, _Speed, _Devices, _Cache, _Text)
    for field in fields(group)
)
