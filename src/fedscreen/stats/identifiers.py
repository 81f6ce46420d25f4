"""Moved to suspect_values."""

from fedscreen.stats import suspect_values

HUNDREDS = suspect_values.HUNDREDS
FIRST_MONTH = suspect_values.FIRST_MONTH
are_months = suspect_values.are_months
are_identifiers = suspect_values.are_identifiers
