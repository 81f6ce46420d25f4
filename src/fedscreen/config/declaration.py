"""How a setting is declared, and what can be read back from its declaration.

A setting is one field of a section in `settings.py`: its type, bounds and default, and an `Option`.
Its TOML key, flag, Python keyword, help and row of the reference page are all made from that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

_IS_A_PATH = object()
FilePath = Annotated[str, _IS_A_PATH]  # in a TOML, it starts from that file's folder


@dataclass(frozen=True)
class Option:
    commands: tuple[str, ...] = ()  # those that have it as a flag, and in Python as a keyword
    meaning: str = ""
    metavar: str | None = None  # what follows the flag; by default its choices, A,B or N
    is_for_reading: bool = False  # needed only where a file does not settle it


class Setting:
    """One field of a section, as the command line, the API and the TOML reader need it."""

    def __init__(self, section: str, field: msgspec.structs.FieldInfo) -> None:
        parts = list(_parts(field.type))
        lists = [part for part in parts if get_origin(part) is tuple]
        self.section = section
        self.name = field.name
        self.flag = f"--{field.name.replace('_', '-')}"
        self.default = field.default if field.default_factory is msgspec.NODEFAULT else None
        self.option = next((part for part in parts if isinstance(part, Option)), Option())
        self.is_path = _IS_A_PATH in parts
        self.is_switch = field.default is False
        self.is_list = bool(lists)
        self.is_table = any(get_origin(part) is dict for part in parts) and not self.is_path
        # The words that may be its whole value, and the types of its value or of a list's items.
        self.choices: list[str] = [
            word for part in parts if get_origin(part) is Literal for word in get_args(part)
        ]
        self.types = list(_parts(get_args(lists[0])[0])) if lists else parts

    @property
    def metavar(self) -> str:
        if self.option.metavar:
            return self.option.metavar
        if self.is_list:
            return "A,B"
        return "" if self.is_switch else "|".join(self.choices) or "N"

    def help(self, command: str) -> str:
        """With its default, except in the commands whose defaults are those of a result."""
        if command in ("select", "compare") or self.is_switch or self.default in (None, ()):
            return self.option.meaning
        default = f"{self.default:g}" if isinstance(self.default, float) else self.default
        return f"{self.option.meaning} Default: {default}."


def _parts(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union and all that annotates them, however they are nested."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for part in get_args(annotation):
            yield from _parts(part)
    else:
        yield annotation
