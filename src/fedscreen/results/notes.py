"""What a result says of the file that was read: its size, and notes on how it was understood."""

from typing import Literal

import msgspec

NoteCode = Literal[
    "encoding",
    "sheet",
    "title-lines",
    "row-names",
    "empty-rows-skipped",
    "empty-rows-kept",
    "merged-cells",
    "side-cells",
    "other-files",
    "partial-columns",
    "infinities",
    "verbatim",
]
NOTES: dict[NoteCode, str] = {
    "encoding": "Read as {encoding}.",
    "sheet": "Read sheet {sheet}.",
    "title-lines": "The table starts on line {line}; the lines above it were skipped.",
    "row-names": "Each row has a cell more than the header, read as a row name, as R writes.",
    "empty-rows-skipped": "Empty rows skipped: {count}.",
    "empty-rows-kept": "Empty rows read as missing values: {count}.",
    "merged-cells": "Merged cells, read as their value in each cell: {count}.",
    "side-cells": "Cells beside the table, right of column {column}, were left out: {count}.",
    "other-files": "Files that are not Parquet were left out: {names}.",
    "partial-columns": "Missing from some files, so blank there: {names}.",
    "infinities": "Infinities go to the end bins, and count as missing for VIF: {names}.",
    "verbatim": "{text}",  # a sentence of an earlier release, which has no code now
}


class Note(msgspec.Struct, frozen=True):
    """A sentence of `NOTES` with what fills its gaps, so that a report can translate it."""

    code: NoteCode
    arguments: dict[str, str] = {}

    @property
    def english(self) -> str:
        return NOTES[self.code].format(**self.arguments)


def note(code: NoteCode, **arguments: object) -> Note:
    return Note(code, {name: str(value) for name, value in arguments.items()})


class Input(msgspec.Struct):
    name: str
    sha256: str
    rows: int
    blank_ids: int = 0
    blank_labels: int = 0
    repeated_ids: int = 0
    notes: list[str] = []  # `coded_notes` in English, for those who read the JSON
    coded_notes: list[Note] = []
