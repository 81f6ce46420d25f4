"""The noise on each kind of figure, and the promise that follows from what a job opens.

Changing one value moves each figure by a bounded step. With μ² the sum of (step ÷ deviation)² over
all that opens, the best guess between two values is right with chance Φ(μ/2).
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

from fedscreen.config.limits import DEVIATION

# Random rows of the participant's file, whose bins are added to a group's counts or taken from
# them, half each. They are the same rows for every feature.
STRANGERS = 30
ROC_BANDS = 10  # in which the goods and bads of the headline's model open
SURE = 4  # deviations by which a noisy count must stand off zero to be taken for rows
CERTAIN = 6  # the same where a column with no variance would end the job
SENTENCE = (
    "Guessing between two values for one person from the counts, even an initiator that knew "
    "everyone else's would be right at most {chance} times in 100, against 50 by luck."
)
LIMITS = (
    "That is for one value in one job, given the bins. It is weaker for a whole row or for many "
    "jobs. It does not cover who matched, the VIFs and their checks for extreme values, the order "
    "and weights of a model, or whether a period's rows have changed."
)
# Each μ² is at the default deviation. All noise grows with it.
_MOST = 1.09  # (2·Φ⁻¹(0.70))², rounded down
_TABLE = 2 / DEVIATION**2  # a person leaves one cell for another
_SLOPE = 1 / DEVIATION**2
# The noise on its AUC, in units of one over the held-out rows of the smaller class, which is the
# most that one person moves an AUC by. Less would leave the other models too little of `_MOST`.
_HEADLINE = 1.8


@dataclass(frozen=True)
class Promise:
    deviation: float  # 0 if the counts are exact, and nothing is promised
    tables: int  # of counts by bin, that one person can be in
    # That one value can move in `evaluate`, the headline's included. A person is in one segment of
    # each column, and a feature moves only the models that can hold it.
    aucs: int = 0

    @property
    def headline_noise(self) -> float:
        return _HEADLINE * self.deviation / DEVIATION

    @property
    def further_noise(self) -> float:
        """On each other AUC. They share what the tables, the ROC and the headline leave."""
        left = _MOST - (self.tables + 1) * _TABLE - _HEADLINE**-2  # the ROC is one more table
        return max(_HEADLINE, math.sqrt((self.aucs - 1) / left)) * self.deviation / DEVIATION

    @property
    def chance(self) -> int | None:
        """In 100, rounded up. A person is either trained on or held out."""
        if not self.deviation:
            return None
        scale = (DEVIATION / self.deviation) ** 2
        squared = self.tables * _TABLE * scale
        if self.aucs:
            of_aucs = self.headline_noise**-2 + (self.aucs - 1) * self.further_noise**-2
            squared += max(_SLOPE * scale, _TABLE * scale + of_aucs)
        return math.ceil(100 * NormalDist().cdf(squared**0.5 / 2))

    @property
    def text(self) -> str | None:
        return f"{SENTENCE.format(chance=self.chance)} {LIMITS}" if self.deviation else None


def spread(deviation: float, cells: float = 1) -> float:
    """The most that the deviation of a sum of so many noisy counts can be, strangers included."""
    return math.sqrt(cells * deviation**2 + STRANGERS / 4) if deviation else 0


def margin(deviation: float, rows: int, cells: float = 1) -> int:
    """How many of these rows noise could hide or invent. Past a fifth, nothing can be said."""
    return int(min(SURE * spread(deviation, cells), rows / 5))


def surely_some(least: int, deviation: float, cells: float = 1) -> int:
    """At least `least`, and a noisy sum that no rows would reach only once in a billion."""
    return max(least, math.ceil(CERTAIN * spread(deviation, cells)))
