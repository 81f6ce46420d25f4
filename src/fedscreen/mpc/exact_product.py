"""Shares of x·yᵀ for two private matrices of residues, from one encrypted product.

The moduli go in pairs. A number modulo a pair's product m is encrypted at scale 2^64/m, so the
product wraps around exactly as it should. The 8 pairs share the product on a grid: pair (i, j) has
rows of its own, non-zero only in x's group i and y's group j. The narrower x is, the more groups it
can afford, and the fewer y needs.

The noise stays under a quarter of a unit, so with a quarter added the two shares' fractions sum to
under a half, past a whole number. They carry if either is a half or more. `Arithmetic` settles
that carry with one transfer, which makes the result exact and lets some of each word stay behind.
The steps are those of `product`, and neither party learns anything.
"""

import numpy as np

from fedscreen.arrays import Ints, Words
from fedscreen.crypto import residues
from fedscreen.crypto.residues import MODULI
from fedscreen.mpc import product, transfers
from fedscreen.mpc.session import Session

PAIRS = len(MODULI) // 2  # modulus n goes with modulus n + PAIRS
_PRODUCTS = np.reshape(MODULI, (2, PAIRS, 1, 1)).prod(axis=0)
_CARRY_BYTES = transfers.KEY_BYTES + 2  # one transfer, and a correction for each modulus


def traffic(narrow: int, wide: int, inner: int, products: int = 1) -> int:
    """The bytes of one product, or of the sum of two, with the carries."""
    each = _bytes(_x_groups(narrow, wide, inner), narrow, wide, inner)
    return products * each + _CARRY_BYTES * PAIRS * narrow * wide


def encrypt(session: Session, x: Ints, their_rows: int) -> Words:
    """Our share of x·yᵀ for each pair, in words, of which two products' may be added."""
    _, rows, inner = x.shape
    groups = _x_groups(rows, their_rows, inner)
    grid = np.zeros((groups, rows, PAIRS, inner), np.uint64)
    for n, (values, m) in enumerate(zip(_paired(x).view(np.uint64), _PRODUCTS.flat, strict=True)):
        unit, rest = divmod(2**64, int(m))
        grid[n * groups // PAIRS, :, n] = values * unit + values * rest // int(m)
    columns = grid.reshape(groups * rows, -1)
    share = product.encrypt(session, columns, PAIRS // groups * their_rows, _fixed(groups, inner))
    return _by_pair(share.unopened.raw, groups)


def evaluate(session: Session, y: Ints, their_rows: int) -> Words:
    """As `encrypt`, for the side that holds y."""
    _, rows, inner = y.shape
    groups = _x_groups(their_rows, rows, inner)
    grid = np.zeros((PAIRS // groups, rows, PAIRS, inner), np.int16)
    for n, (values, m) in enumerate(zip(_paired(y), _PRODUCTS.flat, strict=True)):
        grid[n % len(grid), :, n] = values - m * (2 * values > m)
    columns = grid.reshape(len(grid) * rows, -1)
    share = product.evaluate(session, columns, groups * their_rows, _fixed(groups, inner))
    return _by_pair(share.unopened.raw.T, groups)


def in_units(words: Words, offset: float) -> tuple[Ints, Ints]:
    """For each modulus, of word·m / 2^64 + offset: the whole part, and the next bit."""
    # The top 46 bits are plenty, and leave room to multiply by m.
    tops = (words >> np.uint64(18)).view(np.int64)
    halves = np.tile((tops * _PRODUCTS + int(offset * 2**46)) >> 45, (2, 1, 1))
    return halves >> 1, halves & 1


def _paired(x: Ints) -> Ints:
    """The numbers modulo each pair's product."""
    low, high = MODULI[:PAIRS], MODULI[PAIRS:]
    inverses = np.reshape([pow(a, -1, b) for a, b in zip(low, high, strict=True)], (-1, 1, 1))
    multiples = residues.modulo((x[PAIRS:] - x[:PAIRS]) * inverses, high)
    paired: Ints = x[:PAIRS] + multiples * np.reshape(low, (-1, 1, 1))
    return paired


def _x_groups(x_rows: int, y_rows: int, inner: int) -> int:
    return min((1, 2, 4, 8), key=lambda groups: _bytes(groups, x_rows, y_rows, inner))


def _bytes(groups: int, x_rows: int, y_rows: int, inner: int) -> int:
    shape = groups * x_rows, PAIRS // groups * y_rows, PAIRS * inner
    return product.traffic(*shape, _fixed(groups, inner))


def _fixed(groups: int, inner: int) -> product.FixedPoint:
    """However long y's rows are, a quarter of a unit is nine deviations of two products' noise."""
    return product.FixedPoint(y_norm=2**28, word_bytes=5 if groups * inner <= 2048 else 6)


def _by_pair(words: Words, groups: int) -> Words:
    grid = words.reshape(groups, len(words) // groups, PAIRS // groups, -1).swapaxes(1, 2)
    return grid.reshape(PAIRS, *grid.shape[2:])
