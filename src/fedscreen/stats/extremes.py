"""Moved to suspect_values."""

from fedscreen.stats import suspect_values

fence = suspect_values.fence
