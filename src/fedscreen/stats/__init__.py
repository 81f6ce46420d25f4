"""Bins, divergence, VIF and selection. No I/O."""
