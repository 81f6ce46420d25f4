"""Bins to take away. `rules` says where a value goes, and each other module gives that one form."""
