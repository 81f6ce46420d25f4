"""The initiator's end of `forward`: its rules for entry, and the models made from what opens.

Features go by their index in the offer. `forward` knows only slots, some of which are padding.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.config.limits import MAX_MODEL_COLUMNS
from fedscreen.features.held_out import Addition
from fedscreen.features.newton import NewtonStep
from fedscreen.mpc.private import owned
from fedscreen.protocols.gain.forward import FINEST_COEFFICIENT, EntryRules, Forward, Sweep
from fedscreen.protocols.matrix.woe_tables import WoeTable
from fedscreen.results.features import Reason

_PEOPLE_IN_A_UNIT = 8  # an own coefficient opens in units that so many people could move it by
_LEAST_VARIANCE = 0.05  # on the curvature rows, of what their share of the rows would hold


def candidates(supported: Sequence[int], bundles: Sequence[Collection[int]]) -> list[int]:
    """Those that are tried, the strongest first as given.

    Half of the room goes to the strongest of all. The bundles take turns at the rest, since a weak
    one would otherwise be said to add nothing.
    """
    by_bundle = ([f for f in supported if f in bundle] for bundle in bundles)
    in_turn = [f for turn in zip_longest(*by_bundle) for f in turn if f is not None]
    queue = dict.fromkeys([*supported[: MAX_MODEL_COLUMNS // 2], *in_turn, *supported])
    tried = set(list(queue)[:MAX_MODEL_COLUMNS])
    return [f for f in supported if f in tried]


@dataclass(frozen=True)
class Entries:
    """What one selection let in."""

    sweep: Sweep
    columns: dict[int, float]  # in order of entry, each with the χ² that it added
    features: dict[int, float]  # the same, less any column for rows with no value
    reasons: dict[int, Reason]  # why each that was tried would have stayed out

    def first_columns(self, size: int | None) -> list[int]:
        """Those that entered up to the `size`th feature. The fullest model has them all."""
        order = list(self.columns)
        if size == len(self.features):
            return order
        return order[: order.index(list(self.features)[size - 1]) + 1] if size else []


@dataclass(frozen=True, kw_only=True)
class Selector:
    forward: Forward
    step: NewtonStep
    tables: Mapping[int, WoeTable]  # of the features in slots, the strongest first
    in_slots: Sequence[int]
    names: Sequence[str]  # a column beyond these is the one for rows with no value
    max_vif: float
    spans: Floats  # of each slot's column
    slope_noises: Floats  # the deviation for each slot

    def select(self, offers: Sequence[Mapping[int, float]]) -> list[Entries]:
        """Among each of these sets of features, each of which must add its χ²."""
        sweeps = self.forward.select(list(map(self._rules, offers)))
        return list(map(self._entries, sweeps, offers))

    def _rules(self, bars: Mapping[int, float]) -> EntryRules:
        step = self.step
        strength = {f: -rank for rank, f in enumerate(self.tables)}
        strengths = [strength.get(f, -len(strength)) for f in self.in_slots]
        return EntryRules(
            wanted=np.isin(self.in_slots, [f for f in self.tables if f in bars]) & step.is_spread,
            bars=np.array([bars.get(f, 1) for f in self.in_slots]),
            tie_priority=np.argsort(np.argsort(strengths, kind="stable")),
            max_vif=self.max_vif,
            least_variance=_LEAST_VARIANCE * step.curvature_rows.count / step.columns.shape[1],
            noise_variances=self.slope_noises**2,
            row_reaches=self.spans * math.sqrt(step.row_weight) / step.residual_peak,
        )

    def _entries(self, sweep: Sweep, bars: Mapping[int, float]) -> Entries:
        found = owned(sweep.found)
        order = [self.in_slots[slot] for slot in found.order]
        columns = dict(zip(order, found.added.tolist(), strict=True))

        def reason(slot: int) -> Reason:
            """Only a feature that was really tried may be said to add nothing."""
            if not self.step.is_spread or found.is_too_rare[slot]:
                return "support"
            return "vif" if found.is_collinear[slot] else "no-gain"

        return Entries(
            sweep=sweep,
            columns=columns,
            features={f: chi2 for f, chi2 in columns.items() if f < len(self.names)},
            reasons={f: reason(self.in_slots.index(f)) for f in self.tables if f in bars},
        )

    def open_model(self, entries: Entries, size: int | None) -> Addition:
        """With so many of the features that entered. None is a model that opens nothing.

        A feature's coefficient opens on the scale of WOE, and an own column's change for each
        deviation. One person moves the latter by their entry in the column, so that of a peaked
        column opens more coarsely.
        """
        step = self.step
        tables = self.tables
        entered = entries.first_columns(size)
        root = math.sqrt(step.row_weight)
        scales = [1 / root / tables[f].length if f in entered else 0 for f in self.in_slots]
        opened = owned(self.forward.coefficients(entries.sweep, len(entered), np.array(scales)))
        of_feature = {f: opened[self.in_slots.index(f)] for f in entered}

        jump = max((abs(c) * np.ptp(tables[f].woes) for f, c in of_feature.items()), default=0)
        finest = FINEST_COEFFICIENT * root * math.sqrt(step.curvature_rows.count)
        units = np.maximum(finest, _PEOPLE_IN_A_UNIT * jump * step.peaks)
        own_scales = np.where((step.peaks > 0) & opened.any(), FINEST_COEFFICIENT / units, 0)
        changes = owned(self.forward.own_changes(opened, own_scales))
        chi2 = sum(entries.columns[f] for f in entered)
        return Addition(
            names=[self.names[f] for f in entered if f in entries.features],
            own_changes=step.basis @ changes / root,
            coefficients={f: c / root for f, c in of_feature.items()},
            variance=chi2 / step.row_weight / step.curvature_rows.count,
        )
