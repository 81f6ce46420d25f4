"""One side's features and rows, from columns in scratch to measurements and verdicts."""
