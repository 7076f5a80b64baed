"""Whether drafting pays. That depends on the device, the two models and the text."""

import time
from collections import deque
from statistics import median

ALLOWED_LOSS = 0.02
_PLAIN_STEP_EVERY = 16  # to compare with
_MOST_SAVED_STEPS = 8  # so that old gains do not pay for long


class DraftBudget:
    """Drafting may spend the time that it has saved, and a small share of all writing."""

    def __init__(self) -> None:
        self._plain_seconds: deque[float] = deque(maxlen=5)
        self._steps_since_plain = 0
        self._spare_seconds = 0.0

    @property
    def allows_drafting(self) -> bool:
        return self._spare_seconds > 0 and self._steps_since_plain < _PLAIN_STEP_EVERY

    def affords(self, seconds: float) -> bool:
        return seconds <= self._spare_seconds

    def spend(self, seconds: float) -> None:
        self._spare_seconds -= seconds

    def note(self, seconds: float, tokens: int, *, drafted: bool) -> None:
        """One step of writing."""
        self._steps_since_plain = self._steps_since_plain + 1 if drafted else 0
        if not drafted:
            self._plain_seconds.append(seconds)
        plain = median(self._plain_seconds)
        saved = tokens * plain - seconds if drafted else 0
        spare = self._spare_seconds + saved + ALLOWED_LOSS * tokens * plain
        self._spare_seconds = min(spare, _MOST_SAVED_STEPS * plain)


class StepTimer:
    """Tells a budget what each step of one reply took, and what it wrote."""

    def __init__(self, budget: DraftBudget) -> None:
        self.accepted = 0
        self._budget, self._is_drafting = budget, False
        self._began: float | None = None

    def begin_step(self) -> bool:
        """Ends the one before. Returns whether this one may draft."""
        now = time.perf_counter()
        if self._began is not None:
            self._budget.note(now - self._began, 1 + self.accepted, drafted=self._is_drafting)
        self._began, self._is_drafting, self.accepted = now, self._budget.allows_drafting, 0
        return self._is_drafting

    def go_on_plainly(self) -> None:
        """No drafts came. The time so far is lost, and the rest is a plain step."""
        now = time.perf_counter()
        self._budget.spend(now - (self._began or now))
        self._began, self._is_drafting = now, False

    def skip_step(self) -> None:
        self._began = None
