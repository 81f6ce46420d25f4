"""OLD FORM of `bin_sums`."""

from typing import Any

from fedscreen.arrays import Words
from fedscreen.mpc import bin_sums
from fedscreen.mpc.bin_sums import MOST_WEIGHT, Codes, traffic

__all__ = ["MOST_WEIGHT", "NO_CELL", "Codes", "Encryptor", "Evaluator", "traffic"]
NO_CELL = bin_sums.NO_BIN


class Encryptor:
    def __init__(self, *arguments: Any) -> None:
        self._end = bin_sums.Encryptor(*arguments)

    def share(self, *arguments: Any) -> Words:
        """OLD FORM."""
        return self._end.share(*arguments).raw


class Evaluator:
    def __init__(self, *arguments: Any) -> None:
        self._end = bin_sums.Evaluator(*arguments)

    def share(self, *arguments: Any) -> Words:
        """OLD FORM."""
        return self._end.share(*arguments).raw
