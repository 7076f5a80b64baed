"""The ways in which a client's prompt changes from one turn to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bench.prose import Prose

# The entries that fired in consecutive turns of a recorded SillyTavern chat.
_LORE_ORDERS = ("", "BDA", "ACD", "BDA", "CAB", "", "CAB", "ADC", "CBA", "CBA")


def message(role: str, text: str) -> str:
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


@dataclass
class Chat:
    """A card and a history, which loses its oldest messages to stay within `budget` characters."""

    prose: Prose
    budget: int
    fill: float = 1
    lore: str = ""
    note: str = ""
    history: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.cards = [self.prose.take(self.budget // 8) for _ in range(2)]
        self.entries = {key: self.prose.take(self.budget // 14) + "\n" for key in "ABCD"}
        while len("".join(self.history)) < self.fill * self.budget:
            self.speak()
            self.hear(" " + self.prose.take(160))

    def speak(self) -> None:
        self.history.append(message("user", self.prose.take(80)))

    def hear(self, reply: str) -> None:
        self.history.append(message("assistant", reply.strip()))

    def prompt(self) -> str:
        top = message("system", f"Continue the roleplay.\n{self.lore}{self.cards[0]}")
        shown = list(self.history)
        if self.note:
            shown.insert(-4, message("system", self.note))
        while len(top) + len("".join(shown)) > self.budget:
            shown.pop(0)
        return f"{top}{''.join(shown)}<|im_start|>assistant\n"


class Story(Chat):
    """One line of text below a memory, cut at whatever character the budget falls on."""

    def speak(self) -> None:
        self.history.append(" " + self.prose.take(80))

    def hear(self, reply: str) -> None:
        self.history.append(reply)

    def prompt(self) -> str:
        return f"{self.cards[0]}\n{''.join(self.history)[len(self.cards[0]) - self.budget :]}"


def _scroll(chat: Chat, _turn: int) -> None:
    chat.speak()


def _swipe(chat: Chat, turn: int) -> None:
    if turn:
        chat.history.pop()
    else:
        chat.speak()


def _note(chat: Chat, _turn: int) -> None:
    chat.note = chat.note or chat.prose.take(150)
    chat.speak()


def _clock(chat: Chat, turn: int) -> None:
    chat.lore = f"The time is 9:{turn:02}. "
    chat.speak()


def _lorebook(chat: Chat, turn: int) -> None:
    chat.lore = "".join(chat.entries[key] for key in _LORE_ORDERS[turn % len(_LORE_ORDERS)])
    chat.speak()


def _group(chat: Chat, _turn: int) -> None:
    chat.cards.reverse()
    chat.speak()


@dataclass(frozen=True)
class Scenario:
    before_turn: Callable[[Chat, int], None] = _scroll
    unseen_turns: int = 1  # those at the start that bring text no server can have cached
    kind: type[Chat] = Chat
    fill: float = 1
    chats: int = 1  # several take turns, with a summary request in between
    restarts: bool = False


SCENARIOS = {
    "append": Scenario(fill=0.55),
    "swipe": Scenario(_swipe),
    "scroll": Scenario(),
    "note": Scenario(_note),
    "story": Scenario(kind=Story),
    "clock": Scenario(_clock, unseen_turns=2),  # its first tick cannot be told from an edit
    "lorebook": Scenario(_lorebook, unseen_turns=3),
    "group": Scenario(_group, unseen_turns=2),
    "switch": Scenario(unseen_turns=2, chats=2),
    "restart": Scenario(restarts=True),
}
