"""One recipe for each job, with both roles, to be read from top to bottom."""
