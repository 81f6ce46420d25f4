"""Moved to period_runs."""

from fedscreen.stats import period_runs

padded_slots = period_runs.most_runs
UNDATED = period_runs.UNDATED
UNLABELLED = period_runs.UNLABELLED
are_first = period_runs.are_first
pool = period_runs.pool
pool_sizes = period_runs.pool_sizes
