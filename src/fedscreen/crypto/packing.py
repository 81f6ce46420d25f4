"""Many inner products from one product of polynomials (as in Cheetah, USENIX Security 2022).

A polynomial is cut into slots of `length` coefficients. One of x holds m rows, n slots apart, and
one of y holds n rows in its first n slots. The coefficient of x·conj(y) at the start of slot d is
⟨x, y moved up by d slots⟩, in which one row meets one row. So the starts of the first m·n slots
hold all their inner products. Longer rows go in several blocks, whose products are added.
"""

from dataclasses import dataclass

import numpy as np

from fedscreen.arrays import Array, Words
from fedscreen.crypto import ring
from fedscreen.crypto.ring import N


@dataclass(frozen=True)
class Packing:
    """For lots of x·yᵀ, all of one shape."""

    x_rows: int
    y_rows: int
    inner: int
    length: int  # a power of two, under N
    n: int

    @property
    def slots(self) -> int:
        return N // self.length

    @property
    def m(self) -> int:
        return self.slots // self.n

    @property
    def counts(self) -> tuple[int, int, int]:
        """The blocks, and the polynomials of x and of y in each."""
        return -(-self.inner // self.length), -(-self.x_rows // self.m), -(-self.y_rows // self.n)

    def of_x(self, x: Array) -> Array:
        """From lots × rows × inner to blocks × lots × polynomials × N."""
        return self._placed(x, self.n * np.arange(self.m) + self.n - 1)

    def of_y(self, y: Array) -> Array:
        """The same for y."""
        return self._placed(y, np.arange(self.n))

    def unpacked(self, starts: Words) -> Words:
        """From the result of `slot_starts` to lots × x's rows × y's rows."""
        products = starts[..., : self.m * self.n].reshape(*starts.shape[:3], self.m, self.n)
        rows = products[..., ::-1].swapaxes(2, 3).reshape(len(starts), starts.shape[1] * self.m, -1)
        return rows[:, : self.x_rows, : self.y_rows]

    def _placed(self, rows: Array, slots: Array) -> Array:
        lots, count, _ = rows.shape
        blocks = self.counts[0]
        polynomials = -(-count // len(slots))
        padded = np.zeros((lots, polynomials * len(slots), blocks * self.length), rows.dtype)
        padded[:, :count, : self.inner] = rows
        pieces = padded.reshape(lots, polynomials, len(slots), blocks, self.length)
        # `ring` stores the upper half of the coefficients between those of the lower.
        half = self.slots // 2
        placed = np.zeros((blocks, lots, polynomials, half, self.length, 2), rows.dtype)
        placed[..., slots % half, :, slots // half] = pieces.transpose(2, 3, 0, 1, 4)
        return placed.reshape(blocks, lots, polynomials, N)


def slot_starts(words: Words, small: ring.Spectrum, slots: int) -> Words:
    """Of Σ words·small over the blocks, the first coefficient in each slot.

    Both are blocks × lots × polynomials, and the result is lots × words' × small's × slots. It is
    worked out in floating point, and errs by under 2^13 times the length of a small polynomial.
    """
    half = slots // 2
    blocks, lots = words.shape[:2]

    def by_class(spectra: ring.Spectrum) -> ring.Spectrum:
        """Frequencies that differ by `half` are alike at those coefficients, so they are summed."""
        classes = spectra.reshape(*spectra.shape[:3], -1, half).transpose(1, 4, 2, 0, 3)
        return classes.reshape(lots, half, spectra.shape[2], blocks * N // slots)

    turns = ring.forward(np.multiply(words.view(np.int64), 2.0**-64))
    folded = by_class(turns) @ by_class(small).swapaxes(2, 3)
    values = np.fft.ifft(np.moveaxis(folded, 1, -1))
    values *= np.exp(-1j * np.pi * np.arange(half) / slots) * slots / N
    fractions = np.concatenate([values.real, values.imag], axis=-1)
    fractions -= np.floor(fractions)
    return (fractions * 2.0**52).astype(np.uint64) << np.uint64(12)
