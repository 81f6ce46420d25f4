"""The label column: exactly two values, one of which is bad."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Ints
from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.stats.bins import Values
from fedscreen.tables import sql
from fedscreen.tables.features import Column
from fedscreen.tables.source import Source, quoted

_LABEL_LIKE = re.compile(
    r"(^|[\W_])(y|label|target|bad|good|default(ed)?|outcome|status|creditability|fraud)([\W_]|$)"
    r"|标签|违约|逾期|好坏",
    re.IGNORECASE,
)
_MOST_SPELLINGS = 1000


@dataclass(frozen=True)
class Label:
    source: Source
    text: str  # SQL; NULL where the label is blank
    bad_spellings: tuple[str, ...]

    def read(self, rows: Ints | None = None) -> Values:
        """1 for bad, 0 for good, and NaN where it is blank."""
        spellings = sql.literals(self.bad_spellings)
        return self.source.numbers(f"({self.text} IN ({spellings}))::DOUBLE", rows)


def read_label(source: Source, index: int, data: Data) -> Label:
    text = source.cell(index)
    column = f"The label {source.names[index]!r}"
    spellings = source.distinct(index, text, most=_MOST_SPELLINGS)
    classes = {meaning(spelling): spelling for spelling in spellings}
    shown = quoted(list(classes.values()), most=5)
    if len(classes) != 2:
        count = len(classes) if len(spellings) < _MOST_SPELLINGS else "many"
        found = f"{count} ({shown})" if classes else "none"
        raise InputError(
            f"{column} needs exactly two values, but it has {found}. Keep one good and one bad "
            "class, and leave the label blank in rows that are neither."
        )
    given = "1" if data.bad is None else str(data.bad)
    if (bad := meant(source, index, given, classes)) not in classes:
        raise InputError(
            f"{column} has no value equal to --bad {given}; its values are {shown}. "
            "Name the bad one with --bad."
        )
    label = Label(source, text, tuple(text for text in spellings if meaning(text) == bad))
    if data.bad is None:
        classed = label.read().present()
        # Three deviations of 0.5 / √n, so that a sample that was balanced at random passes.
        if classed.mean() > 0.5 + 1.5 / math.sqrt(len(classed)):
            raise InputError(
                f"{column} has the values {shown}, and by default {classes[bad]!r} is bad, which "
                f"would make {classed.mean():.0%} of the rows bad. Name the bad one with --bad."
            )
    return label


def meant(source: Source, index: int, given: str, present: Collection[str | float]) -> str | float:
    """The meaning of a value that a user names. In a labelled column, its code will do too."""
    wanted = meaning(given.strip())
    labels = {meaning(code): text for at, code, text in source.value_labels if at == index}
    return wanted if wanted in present or wanted not in labels else meaning(labels[wanted])


def looks_like_label(column: Column) -> bool:
    if not _LABEL_LIKE.search(column.name):
        return False
    values = column.read().present()
    return len(values) > 0 and len(np.unique(values)) == 2


def meaning(spelling: str) -> str | float:
    """1, 1.0 and true are one class, and so are Bad and bad."""
    folded = spelling.casefold()
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(folded, folded.replace(",", ".")))
    return folded
