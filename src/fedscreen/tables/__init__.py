"""Files to typed columns, keys and periods."""
