"""Moved to `jobs`."""

from fedscreen.report.jobs import sentences

__all__ = ["sentences"]
