"""The mathematics, with no I/O. Each file uses only those before it in its line.

Encryption:          `ring`, `rlwe`, `reply`, `evaluation`
Oblivious transfer:  `base_ot`, `extension`, `pads`
Alignment:           `extension`, then `okvs` and `kkrt`
Comparison:          `extension`, `garbling`, `circuits`

All of them draw on `randomness`. `residues` holds the numbers that shares are made of.
"""
