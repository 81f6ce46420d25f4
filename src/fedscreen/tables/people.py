"""A person counts once: which of the initiator's rows stands for each, overall and by period."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedscreen.arrays import Bools, Ints, Words
from fedscreen.privacy.guards import SUPPORT
from fedscreen.stats.period_runs import are_first
from fedscreen.store.pool import Workers
from fedscreen.store.scratch import fetch, store
from fedscreen.tables.dates import Periods
from fedscreen.tables.keys import Keys
from fedscreen.tables.label import Label

_STANDING = np.dtype([("person", "<i8"), ("turn", "<i8")])
_LEAST_AGREEMENT = 0.1  # the correlation of a row with the next of the same part
_DEVIATIONS = 6  # by which that correlation must also pass chance, which is √pairs
_MANY = 1 << 18  # people, who are enough for `one_each`
SET_ASIDE = -1  # the turn of a row whose person has an earlier one in the same period


@dataclass(frozen=True)
class People:
    """Whose each row is, and its turn: its rank among that person's rows.

    Labelled rows come first, and then digests decide. Turn 0 stands for the person.
    """

    parts: tuple[int, ...]  # of the key, that name a person
    count: int
    standings: Path | None  # each row's person and turn; None if nobody has two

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
    """Rows that agree in these parts of the key are one person's. Their order does not matter."""
    if len(parts) == len(keys.shapes):
        return People(parts, keys.count, None)
    rows = keys.rows()
    persons = _words(keys, parts, workers)
    is_unlabelled = np.isnan(label.read(rows).numbers) if label else np.zeros(len(rows), bool)
    digests = keys.plain_words(range(len(keys.shapes)), workers)
    order = np.lexsort([digests, is_unlabelled, persons])
    rows = rows[order]
    is_chosen = are_first(persons[order])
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


def parts_that_bind(keys: Keys, facts: Iterable[Bools], workers: Workers) -> tuple[int, ...]:
    """The parts that name a person: the key's `person`, or only its most distinct part.

    Another part may count months, or number branches, and its spelling does not say which. But
    if rows that share the most distinct part agree in one of the `facts`, they are one person's.
    """
    if len(keys.person) < 2:
        return keys.person
    part = keys.most_distinct(keys.person)
    firsts = np.unique(_words(keys, keys.person, workers), return_index=True)[1]
    words = _words(keys, (part,), workers)[firsts]
    rows = keys.rows()[firsts][np.argsort(words)]
    are_paired = np.diff(np.sort(words)) == 0  # whether each row shares the part with the next
    least = max(_LEAST_AGREEMENT * len(rows), _DEVIATIONS * are_paired.sum() ** 0.5)
    if are_paired.sum() <= least:
        return keys.person
    for fact in facts:
        centred = fact[rows] - fact[rows].mean()
        is_varied = SUPPORT <= fact[rows].sum() <= len(rows) - SUPPORT
        if is_varied and (centred[1:] * centred[:-1])[are_paired].sum() > least * centred.var():
            return (part,)
    return keys.person


def one_each(keys: Keys, parts: tuple[int, ...], workers: Workers) -> tuple[Ints, int]:
    """A row for each of many people, from all over the file; and the most rows that one has."""
    if len(parts) == len(keys.shapes):
        return np.sort(keys.rows(step=1 + keys.count // _MANY)), 1
    counts = np.unique(_words(keys, parts, workers), return_counts=True)[1]
    order = np.argsort(_words(keys, parts, workers))
    digests = _words(keys, tuple(range(len(keys.shapes))), workers)[order]
    least = np.minimum.reduceat(digests, counts.cumsum() - counts)
    rows = keys.rows()[order[digests == least.repeat(counts)]]
    return np.sort(rows[:: 1 + len(rows) // _MANY]), int(counts.max())


def _words(keys: Keys, parts: tuple[int, ...], workers: Workers) -> Words:
    return np.concatenate([fetch(path, np.uint64) for path in keys.words(parts, workers)])
