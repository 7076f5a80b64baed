"""How to run an engine."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from koboldish.engine.request import Reuse
from koboldish.llama.options import ContextOptions

MAX_PARALLEL = 16


@dataclass(frozen=True, kw_only=True)
class CacheOptions:
    reuse: Reuse = Reuse.SPLICE
    ram_bytes: int | None = None  # None: to suit the free memory
    disk_bytes: int | None = None  # None: to suit the free space
    folder: Path | None = None  # None: nothing goes to disk


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    folder: Path | None = None  # where their findings are remembered
    afresh: bool = False  # whatever is remembered
    while_idle: bool = True  # the splice check


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    context: ContextOptions = field(default_factory=ContextOptions)
    cache: CacheOptions = field(default_factory=CacheOptions)
    checks: CheckOptions = field(default_factory=CheckOptions)
    parallel: int = 4  # requests that may share a batch
    max_jobs: int = 64  # running and waiting together
    max_reply_tokens: int | None = None
    add_bos: bool = True  # if the model uses one
    guidance: bool = False  # doubles the KV cache, for negative prompts
    ngram_drafts: bool = True  # unless multi-token heads draft
    draft_tokens: int = 8  # the most that a draft model drafts at a time
    idle_reads: bool = True  # a doubtful splice is read again
    idle_seconds: float = 3  # the lull before that, or before a check runs

    @property
    def lanes(self) -> int:
        """The sequences that one request may need: with guidance, a second one."""
        return 2 if self.guidance else 1

    @property
    def sequences(self) -> int:
        return min(max(self.parallel, 1), MAX_PARALLEL) * self.lanes

    @property
    def sized_context(self) -> ContextOptions:
        return replace(self.context, size=self.context.size * self.lanes)
