"""Building blocks for computing on two parties' secrets. Each file holds both roles."""
