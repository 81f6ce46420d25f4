"""One protocol per file, both roles side by side."""
