"""Moved to `evaluate`."""

from fedscreen.report.evaluate import leading

__all__ = ["leading"]
