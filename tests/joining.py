"""For jobs that are too small for the estimate to choose the join."""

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
