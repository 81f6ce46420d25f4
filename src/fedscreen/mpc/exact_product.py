"""Shares of x·yᵀ for two private matrices of residues, by encrypted products.

The moduli go in pairs. A number modulo a pair's product m is encrypted at scale 2^64/m, so the
product wraps around exactly as it should. Each pair of each product is a lot of its own, whose rows
are packed several to a polynomial (`crypto.packing`):

    encryptor   c_tj = a_t·s_j + e_tj + x_tj, where block 0 encrypts zeros       `crypto.rlwe`
    evaluator   r_k = Σ_t a_t·conj(y_tk)        v_jk = Σ_t c_tj·conj(y_tk)
                hides both, and sends of v only the start of each slot           `crypto.reply`
    encryptor   takes those of r_k·s_j from them

Neither party learns anything. The argument is that of `reply`: each polynomial of x has a secret of
its own, each r a multiplier of its own, and each coefficient of v that is sent a uniform mask.

The noise stays under a quarter of a unit, so with a quarter added the two shares' fractions sum to
under a half, past a whole number. They carry if either is a half or more. `Arithmetic` settles
that carry with one transfer, which makes the result exact and lets some of each word stay behind.
"""

from functools import lru_cache

import numpy as np

from fedscreen.arrays import Array, Ints, Words
from fedscreen.crypto import residues, ring, rlwe
from fedscreen.crypto.packing import Packing, slot_starts
from fedscreen.crypto.randomness import fresh_key
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.residues import MODULI
from fedscreen.crypto.ring import N
from fedscreen.mpc import top_bytes, transfers
from fedscreen.mpc.product import CIPHERTEXTS, MASKED_SUMS, REPLY_POLYNOMIALS
from fedscreen.mpc.session import Session

PAIRS = len(MODULI) // 2  # modulus n goes with modulus n + PAIRS
_CARRY_BYTES = PAIRS * (transfers.KEY_BYTES + 2)  # a transfer a pair, and a correction a modulus
_PRODUCTS = np.reshape(MODULI, (2, PAIRS, 1)).prod(axis=0)
_LIMBS = 4  # of a_t, so that its products with y are exact
_REPLY_BYTES = 4  # also of block 0. Times a ternary polynomial, that errs by 2^-12 of a unit.
_POLYNOMIALS_AT_ONCE = 64
_Y_ROWS_TRIED = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 256)  # in a polynomial


def traffic(x_rows: int, y_rows: int, inner: int, products: int = 1) -> int:
    """The bytes of one product, or of the sum of two, with the carries."""
    each = PAIRS * _bytes(_packing(x_rows, y_rows, inner))
    return products * each + _CARRY_BYTES * x_rows * y_rows


def gram_traffic(count: int, rows: int, inner: int) -> int:
    """The same for `matching`, on so many matrices."""
    return _stacking(count, rows, inner)[0] + _CARRY_BYTES * count * rows**2


def matching(session: Session, ours: Ints) -> Words:
    """Each of the initiator's matrices times the transpose of the participant's in the same place.

    Small ones are stacked to fill the polynomials, and their products with each other are unused.
    """
    _, count, rows, inner = ours.shape
    _, height = _stacking(count, rows, inner)
    padded = np.pad(ours, ((0, 0), (0, -count % height), (0, 0), (0, 0)))
    stacks = padded.reshape(len(MODULI), -1, height * rows, inner)
    words = (encrypt if session.initiating else evaluate)(session, stacks, height * rows)
    blocks = words.reshape(PAIRS, -1, height, rows, height, rows)
    matched: Words = np.einsum("pshihj->pshij", blocks).reshape(PAIRS, -1, rows, rows)
    return matched[:, :count]


def encrypt(session: Session, x: Ints, their_rows: int) -> Words:
    """Our share of x·yᵀ for each pair, in words, of which two products' may be added.

    Any axes between the moduli and the rows number separate products.
    """
    channel = session.channel
    packing = _packing(x.shape[-2], their_rows, x.shape[-1])
    _, ours, theirs = packing.counts
    seed = session.next_seed("exact product")
    values = _paired(x).view(np.uint64)
    m = _PRODUCTS.astype(np.uint64)
    unit, rest = np.divmod(-m, m)  # of 2^64 - m
    scaled = (values * (unit + 1) + values * rest // m).reshape(-1, *x.shape[-2:])

    sent = []
    for lots in _batches(len(scaled), packing):
        plain = packing.of_x(scaled[lots])
        plain = np.concatenate([np.zeros_like(plain[:1]), plain]).reshape(len(plain) + 1, -1, N)
        key = fresh_key()
        encryptor = rlwe.Encryptor(seed, key, plain.shape[1])
        ciphertexts = np.empty_like(plain)
        for block, polynomials in enumerate(plain):
            encryptor.encrypt(block, polynomials, 1, ciphertexts[block])
        top_bytes.send(channel, CIPHERTEXTS, ciphertexts[0], _REPLY_BYTES)
        top_bytes.send(channel, CIPHERTEXTS, ciphertexts[1:], _word_bytes(packing))
        sent.append((lots.stop - lots.start, encryptor.spectra))

    shares = []
    for count, secrets in sent:
        r = top_bytes.receive(channel, REPLY_POLYNOMIALS, (1, count, theirs, N), _REPLY_BYTES)
        shape = (count, ours, theirs, packing.slots)
        v = top_bytes.receive(channel, MASKED_SUMS, shape, _REPLY_BYTES)
        v -= slot_starts(r, secrets.reshape(1, count, ours, -1), packing.slots).swapaxes(1, 2)
        shares.append(packing.unpacked(v))
    return np.concatenate(shares).reshape(PAIRS, *x.shape[1:-1], their_rows)


def evaluate(session: Session, y: Ints, their_rows: int) -> Words:
    """As `encrypt`, for the side that holds y."""
    channel = session.channel
    packing = _packing(their_rows, *y.shape[-2:])
    blocks, theirs, ours = packing.counts
    seed = session.next_seed("exact product")
    public = [rlwe.public_spectra(seed, block + 1, _LIMBS) for block in range(blocks)]
    values = _paired(y)
    centred = (values - _PRODUCTS * (2 * values > _PRODUCTS)).reshape(-1, *y.shape[-2:])

    hidden = []
    shares = []
    for lots in _batches(len(centred), packing):
        shape = (lots.stop - lots.start, theirs, N)
        zeros = top_bytes.receive(channel, CIPHERTEXTS, shape, _REPLY_BYTES)
        c = top_bytes.receive(channel, CIPHERTEXTS, (blocks, *shape), _word_bytes(packing))
        spectra = ring.forward(packing.of_y(centred[lots].astype(np.float64))).conj()
        replies = Replies(seed, fresh_key(), range(len(zeros) * ours))
        v, mask = replies.hide_slots(slot_starts(c, spectra, packing.slots), zeros)
        hidden.append((_hidden_r(replies, public, spectra.reshape(blocks, -1, N // 2)), v))
        shares.append(packing.unpacked(mask))
    for r, v in hidden:  # only now, as the encryptor reads nothing until it has sent all
        top_bytes.send(channel, REPLY_POLYNOMIALS, r, _REPLY_BYTES)
        top_bytes.send(channel, MASKED_SUMS, v, _REPLY_BYTES)
    return np.concatenate(shares).reshape(PAIRS, *y.shape[1:-2], their_rows, -1)


def in_units(words: Words, offset: float) -> tuple[Ints, Ints]:
    """For each modulus, of word·m / 2^64 + offset: the whole part, and the next bit. Both flat."""
    # The top 46 bits are plenty, and leave room to multiply by m.
    tops = (words >> np.uint64(18)).view(np.int64).reshape(PAIRS, -1)
    halves = np.tile((tops * _PRODUCTS + int(offset * 2**46)) >> 45, (2, 1))
    return halves >> 1, halves & 1


@ring.unbuffered()
def _hidden_r(replies: Replies, public: list[ring.Spectrum], y: ring.Spectrum) -> Array:
    parts = []
    for tile in ring.tiles(y.shape[1], 4):
        r = np.zeros((_LIMBS, *y[0, tile].shape), np.complex128)
        for a, block in zip(public, y[:, tile], strict=True):
            r += a[:, None] * block
        parts.append(replies[tile].hide_r(r, is_conjugated=False))
    return np.concatenate(parts)


def _paired(x: Ints) -> Ints:
    """Pairs × values: the numbers modulo each pair's product."""
    low, high = MODULI[:PAIRS], MODULI[PAIRS:]
    first, second = x.reshape(2, PAIRS, -1)
    inverses = np.reshape([pow(a, -1, b) for a, b in zip(low, high, strict=True)], (-1, 1))
    multiples = residues.modulo((second - first) * inverses, high)
    paired: Ints = first + multiples * np.reshape(low, (-1, 1))
    return paired


def _batches(lots: int, packing: Packing) -> list[slice]:
    blocks, of_x, of_y = packing.counts
    return ring.tiles(lots, max(_POLYNOMIALS_AT_ONCE // (blocks * (of_x + of_y)), 1))


def _stacking(count: int, rows: int, inner: int) -> tuple[int, int]:
    """The fewest bytes for so many matrices, and how many of them then make a stack."""
    heights = {min(max(most // rows, 1), count) for most in (16, 32, 48, 64)}
    return min(
        (
            -(-count // height) * PAIRS * _bytes(_packing(height * rows, height * rows, inner)),
            height,
        )
        for height in heights
    )


@lru_cache(maxsize=1024)
def _packing(x_rows: int, y_rows: int, inner: int) -> Packing:
    """The cheapest. A transform of y is not sent, but takes as long as a byte for each word."""
    packings = (
        Packing(x_rows, y_rows, inner, length, n)
        for length in (2**bits for bits in range(N.bit_length() - 1))
        if 16 * length >= inner or length == N // 2
        for n in sorted({min(n, N // length, y_rows) for n in _Y_ROWS_TRIED})
    )
    return min(packings, key=lambda p: _bytes(p) + N * p.counts[0] * p.counts[2])


def _bytes(packing: Packing) -> int:
    blocks, of_x, of_y = packing.counts
    replies = N * (of_x + of_y) + of_x * of_y * packing.slots
    return _REPLY_BYTES * replies + _word_bytes(packing) * blocks * of_x * N


def _word_bytes(packing: Packing) -> int:
    """Whatever y holds, a quarter of a unit is nine deviations of two products' noise."""
    return 5 if packing.n * packing.inner <= 2048 else 6
