"""Randomness, the ring, ring-LWE and oblivious transfer. No I/O."""
