"""A client that builds its prompts as SillyTavern does."""

from bench.prose import Prose
from koboldish.llama.sampler_settings import Grammar, SamplerSettings
from tests.support.engine import complete

# Random weights may write anything, and half a character would not come back as it was written.
PLAIN_WORDS = r"root ::= [a-z] [a-z ,.]*"


def plain_words(seed):
    return SamplerSettings(seed=seed, grammar=Grammar(gbnf=PLAIN_WORDS), ban_end_tokens=True)


def message(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


class Chat:
    def __init__(self, model, seed=0, *, budget=560, messages=8):
        self.model, self.budget = model, budget
        self.prose = Prose(seed)
        self.card = self.prose.take(200)
        self.lore = self.note = ""
        self.history = [
            (("user", "assistant")[n % 2], self.prose.take(60)) for n in range(messages)
        ]
        self._seed = 1_000_000 * (seed + 1)

    def prompt(self):
        top = message("system", f"Write the next reply.\n{self.lore}{self.card}")
        shown = [message(*entry) for entry in self.history]
        if self.note:
            shown.insert(max(len(shown) - 3, 0), message("system", self.note))
        while True:
            text = top + "".join(shown) + "<|im_start|>assistant\n"
            if len(self.model.tokenize(text)) <= self.budget:
                return text
            del shown[0]

    def fields(self, **fields):
        self._seed += 100  # further choices take the seeds that follow
        return {"max_tokens": 12, "sampling": plain_words(self._seed)} | fields

    def say(self, engine, text=None, **fields):
        self.history.append(("user", text or self.prose.take(40)))
        return self.answer(engine, **fields)

    def swipe(self, engine, **fields):
        self.history.pop()
        return self.answer(engine, **fields)

    def answer(self, engine, **fields):
        outcome = complete(engine, self.prompt(), **self.fields(**fields))
        self.history.append(("assistant", outcome.text))
        return outcome.usage

    def new_tokens(self):
        """What the last turn could not have had cached: its message and the framing."""
        return len(self.model.tokenize(message(*self.history[-2]) + message("assistant", ""))) + 4
