"""Which rows are the same person, under each kind of match."""
