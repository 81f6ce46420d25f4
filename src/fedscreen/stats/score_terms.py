"""Moved to logistic."""

from fedscreen.stats import logistic

of = logistic.score_columns
