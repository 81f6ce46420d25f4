"""Moved to `shapes`."""

from fedscreen.tables.shapes import MonthForm as MonthForm
