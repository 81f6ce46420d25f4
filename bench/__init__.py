"""Benchmarks against pooled plaintext. `python -m bench --help` lists them."""
