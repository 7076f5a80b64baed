"""What a setting's declaration holds beside its type and default."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, get_type_hints


class Flag(NamedTuple):
    name: str
    type: Any
    default: Any
    help: str
    aliases: tuple[str, ...]
    value: str | None  # how the help shows its value; None for a switch
    bare: Any  # what it means with its value left out; None if it needs one
    group: str

    @property
    def is_list(self) -> bool:
        return () in (self.default, self.bare)

    @property
    def spellings(self) -> tuple[str, ...]:
        return (f"--{self.name}", *self.aliases)


def setting(default: Any, value: str | None, help: str, *aliases: str, bare: Any = None) -> Any:
    details = {"help": help, "aliases": aliases, "value": value, "bare": bare}
    return dataclasses.field(default=default, metadata=details)


def switch(help: str, *aliases: str) -> Any:
    return setting(False, None, help, *aliases)


def flags_of(settings: type) -> Iterator[Flag]:
    """Each base class of `settings` is a group, and its docstring is the heading."""
    for group in settings.__bases__:
        types = get_type_hints(group, include_extras=True)
        for field in dataclasses.fields(group):
            yield Flag(
                name=field.name,
                type=types[field.name],
                default=field.default,
                group=group.__doc__ or "",
                **field.metadata,
            )
