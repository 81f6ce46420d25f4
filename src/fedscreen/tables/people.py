"""A person counts once: which of the initiator's rows stands for each, overall and by period."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.model.arrays import Ints
from fedscreen.stats.groups import are_first
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import Label
from fedscreen.workers.pool import Workers
from fedscreen.workers.scratch import fetch, store

_STANDING = np.dtype([("person", "<i8"), ("turn", "<i8")])
_LEAST_AGREEMENT = 0.1  # the correlation of a row's label with the next of the same part
SET_ASIDE = -1  # the turn of a row whose person has an earlier one in the same period


@dataclass(frozen=True)
class People:
    """A person's rows take turns, the labelled first and then by digest. Turn 0 is the chosen."""

    parts: tuple[int, ...]  # of the key, that name a person
    count: int
    standings: Path | None  # for each row of the file; None if nobody has two

    def of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each row's person and turn."""
        if self.standings is None:
            return rows, np.zeros_like(rows)
        found = fetch(self.standings, _STANDING)[rows]
        return found["person"], found["turn"]


def find(
    keys: Keys,
    parts: tuple[int, ...],
    label: Label | None,
    periods: Periods | None,
    workers: Workers,
) -> People:
    """It depends on no partner, and on no order of rows."""
    if len(parts) == len(keys.shapes):
        return People(parts, keys.count, None)
    rows, persons = keys.rows(), keys.plain_words(parts, workers)
    is_unlabelled = np.isnan(label.read(rows).numbers) if label else np.zeros(len(rows), bool)
    digests = keys.plain_words(range(len(keys.shapes)), workers)
    order = np.lexsort([digests, is_unlabelled, persons])
    rows, is_chosen = rows[order], are_first(persons[order])
    if is_chosen.all():
        return People(parts, keys.count, None)
    person = is_chosen.cumsum() - 1
    turn = np.arange(len(rows)) - np.flatnonzero(is_chosen)[person]
    period = periods.read()[rows] if periods else np.zeros_like(rows)
    standings = np.zeros(rows.max() + 1, _STANDING)
    standings["person"][rows] = person
    is_counted = are_first(person * (period.max() + 1) + period)
    standings["turn"][rows] = np.where(is_counted, turn, SET_ASIDE)
    return People(parts, int(is_chosen.sum()), store(workers.scratch, standings))


def part_that_binds(keys: Keys, label: Label, people: People, workers: Workers) -> int | None:
    """The part whose rows agree in their labels, as one person's do.

    No reader could tell another part that counts months from one that numbers branches.
    """
    if len(people.parts) < 2:
        return None
    part, rows = keys.most_distinct(people.parts), keys.rows()
    words, labels = keys.plain_words([part], workers), label.read(rows).numbers
    order = np.flatnonzero((people.of(rows)[1] == 0) & ~np.isnan(labels))
    order = order[np.argsort(words[order])]
    are_paired, centred = np.diff(words[order]) == 0, labels[order] - labels[order].mean()
    agreement = (centred[1:] * centred[:-1])[are_paired].sum() / max(centred.var(), 1e-9)
    is_sure = agreement > max(_LEAST_AGREEMENT * len(order), 6 * are_paired.sum() ** 0.5)
    return part if is_sure else None
