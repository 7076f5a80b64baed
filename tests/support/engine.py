"""Running requests against an engine from synchronous tests."""

import asyncio
from dataclasses import dataclass, field

from koboldish.engine.events import Finished, Text
from koboldish.engine.request import Request
from koboldish.llama.sampler_settings import SamplerSettings

GREEDY = SamplerSettings(temperature=0, ban_end_tokens=True)


@dataclass
class Outcome:
    events: list = field(default_factory=list)

    def texts(self, choice=0):
        return [e.text for e in self.events if isinstance(e, Text) and e.choice == choice]

    @property
    def text(self):
        return "".join(self.texts())

    @property
    def tokens(self):
        return [token for e in self.events if isinstance(e, Text) for token in e.tokens]

    @property
    def finishes(self):
        return [event for event in self.events if isinstance(event, Finished)]

    @property
    def usage(self):
        return self.finishes[0].usage

    @property
    def ending(self):
        return self.finishes[0].ending


async def submit(engine, prompt, **fields):
    defaults = {"max_tokens": 8, "sampling": GREEDY}
    return await engine.submit(Request(prompt=prompt, **defaults | fields))


async def collect(job, cancel_on=None):
    outcome = Outcome()
    async for event in job:
        outcome.events.append(event)
        if cancel_on and cancel_on(event):
            job.cancel()
    return outcome


def complete(engine, prompt, cancel_on=None, **fields):
    async def run():
        return await collect(await submit(engine, prompt, **fields), cancel_on)

    return asyncio.run(run())
