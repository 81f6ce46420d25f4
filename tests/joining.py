"""For jobs against a long file, or that are too small for the estimate to choose the join."""

import numpy as np
import pandas as pd

from fedscreen.jobs import estimate
from fedscreen.jobs.plan import Variant
from fedscreen.mpc import join
from fedscreen.protocols.matrix import woe_builders


def always_join(monkeypatch, section_rows=None):
    def by_join(plan, positions):
        builders = woe_builders.for_gain if plan.variant is Variant.GAIN else woe_builders.for_vif
        return builders(plan.join_sizes(positions))[1]

    monkeypatch.setattr(estimate, "woe_builder", by_join)
    if section_rows:
        monkeypatch.setattr(join.cuckoo, "MOST_WANTED", section_rows)


def among_strangers(vendor, times):
    """Its rows, shuffled among so many times as many other people who are like them."""
    strangers = vendor.sample(times * len(vendor), replace=True, random_state=0)
    strangers["id"] = 10**9 + np.arange(len(strangers))
    return pd.concat([vendor, strangers]).sample(frac=1, random_state=1).reset_index(drop=True)
