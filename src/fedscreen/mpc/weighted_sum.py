"""Shares of Σ weight·column, for shared columns and the initiator's private whole weights.

The participant encrypts its shares under one secret, each block under a public polynomial of its
own:

    participant   c_j = a_j·s + e_j + share_j                  c_0 encrypts zero
    initiator     r = Σ w_j·a_j + a_0·u + e'                   u is secret and ternary
                  v = Σ w_j·c_j + c_0·u + mask
    participant   v - r·s = Σ w_j·share_j + noise + mask

The mask is uniform, and r pseudorandom, so the participant learns no weight. Shares are modulo
2^64, and the noise is about ‖w‖ + 50 times a word's. Several sets of weights use the same
ciphertexts.
"""

from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto import ring, rlwe
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.crypto.ring import N
from fedscreen.mpc import top_bytes
from fedscreen.mpc.product import Matrix, read_blocks
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, store

_CHUNK_POLYNOMIALS = 512
_STAGE = "Scoring in shares"


def initiate(session: Session, ours: Matrix, weights: Words, word_bytes: int) -> list[Path]:
    """For each chunk of rows, a file of shares, with a row for each set of weights."""
    channel, seed, key = session.channel, session.next_seed("weighted sum"), fresh_key()
    zero, chunks = channel.receive_array("ciphertexts", (N,), np.uint64), _chunks(ours)
    tasks = (
        (
            seed,
            key,
            zero,
            ours,
            weights,
            blocks,
            top_bytes.receive(channel, "ciphertexts", (len(blocks), ours.shape[0], N), word_bytes),
            session.workers.scratch,
        )
        for blocks in chunks
    )
    results = []
    for result in session.workers.map(_combine, tasks):
        results.append(result)
        session.observer.progress(_STAGE, len(results), len(chunks))
    for reply, _ in results:
        top_bytes.send(channel, "masked scores", fetch(reply, "<u8"), word_bytes)
    return [shares for _, shares in results]


def participate(session: Session, ours: Matrix, sets: int, word_bytes: int) -> list[Path]:
    """As `initiate`, for so many sets of weights. Our shares are uniform."""
    channel, workers, chunks = session.channel, session.workers, _chunks(ours)
    encryptor = rlwe.Encryptor(session.next_seed("weighted sum"), fresh_key(), 1)
    channel.send_array("ciphertexts", encryptor.encrypt_blocks(0, np.zeros((1, N), np.uint64))[0])
    for done, ciphertexts in enumerate(
        workers.map(_encrypt, ((encryptor, ours, b) for b in chunks)), 1
    ):
        top_bytes.send(channel, "ciphertexts", ciphertexts, word_bytes)
        session.observer.progress(_STAGE, done, len(chunks))
    replies = (
        top_bytes.receive(channel, "masked scores", (2 * sets * len(blocks) * N,), word_bytes)
        for blocks in chunks
    )
    return list(workers.map(_decrypt, ((encryptor, reply, workers.scratch) for reply in replies)))


def traffic(columns: int, sets: int, rows: int, word_bytes: int) -> int:
    """The bytes of one call."""
    return N * (8 + word_bytes * (columns + 2 * sets) * -(-rows // N))


def _chunks(matrix: Matrix) -> list[range]:
    blocks, size = range(-(-matrix.shape[1] // N)), max(_CHUNK_POLYNOMIALS // matrix.shape[0], 1)
    return [blocks[start : start + size] for start in blocks[::size]]


def _encrypt(encryptor: rlwe.Encryptor, ours: Matrix, blocks: range) -> Words:
    shares, first = read_blocks(ours, blocks), 1 + blocks.start * ours.shape[0]
    return encryptor.encrypt_blocks(first, shares.reshape(-1, N)).reshape(shares.shape)


def _combine(
    seed: bytes,
    key: bytes,
    zero: Words,
    ours: Matrix,
    weights: Words,
    blocks: range,
    c: Words,
    scratch: Path,
) -> tuple[Path, Path]:
    width, reply = ours.shape[0], np.empty((2, len(weights), len(blocks), N), np.uint64)
    shares = np.empty(reply.shape[1:], np.uint64)
    zeros = ring.forward(ring.signed_limbs(np.stack([rlwe.public_polynomial(seed, 0), zero]), 32))
    for i, (block, own) in enumerate(zip(blocks, read_blocks(ours, blocks), strict=True)):
        secrets = Stream(derive(key, "hiding"), block)
        public = np.stack(
            [rlwe.public_polynomial(seed, 1 + block * width + j) for j in range(width)]
        )
        reply[:, :, i] = ring.from_limbs(
            zeros[:, :, None] * ring.forward(secrets.ternary(len(weights), N)), 32
        )
        mask = secrets.words(len(weights), N)
        reply[0, :, i] += _weighted(weights, public) + secrets.noise(len(weights), N).view(
            np.uint64
        )
        reply[1, :, i] += _weighted(weights, c[i]) + mask
        shares[:, i] = _weighted(weights, own) - mask
    return store(scratch, reply), store(scratch, shares)


def _weighted(weights: Words, rows: Words) -> Words:
    sums: Words = np.einsum("sj,jn->sn", weights, rows)  # on integers, quicker than @
    return sums


def _decrypt(encryptor: rlwe.Encryptor, reply: Words, scratch: Path) -> Path:
    return store(scratch, encryptor.decrypt(*reply.reshape(2, -1, N)))
