"""A participant in a second process on this machine, over the real link."""
