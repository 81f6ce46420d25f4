"""Shares of Σ weight·column, for shared columns and the initiator's private whole weights.

The participant encrypts its shares under one secret, each block of each column under a public
polynomial of its own:

    participant   c_j = a_j·s + e_j + share_j                     `crypto.rlwe`
    initiator     r = Σ w_j·a_j       v = Σ w_j·c_j               `crypto.evaluation`
                  hides both, under a uniform mask                `crypto.reply`
    participant   v - r·s = Σ w_j·share_j + noise - mask

The initiator's share is the mask plus the same sum of its own shares. A sum's error is about
‖w‖ + 50 times that of one word of a ciphertext. Several sets of weights use the same ciphertexts,
and the participant learns only how many there are.
"""

from pathlib import Path

import numpy as np

from fedscreen.arrays import Words
from fedscreen.crypto import evaluation, rlwe
from fedscreen.crypto.randomness import Stream, derive, fresh_key
from fedscreen.crypto.reply import Replies
from fedscreen.crypto.ring import N
from fedscreen.link.steps import Step
from fedscreen.mpc import top_bytes
from fedscreen.mpc.blocks import Matrix, Reader, block_count, in_files, read_blocks, split
from fedscreen.mpc.product import CIPHERTEXTS
from fedscreen.mpc.session import Session
from fedscreen.store.scratch import fetch, store

MASKED_SCORES = Step("masked scores", "initiator", "encrypted weighted sums, re-randomised")

_CHUNK_POLYNOMIALS = 512  # 16 MB of ciphertext for one task
_STAGE = "Scoring in shares"


def initiate(session: Session, ours: Matrix, weights: Words, word_bytes: int) -> Reader:
    """Our shares of the sums, as words, with a column for each set of weights."""
    channel = session.channel
    width, rows = ours.shape
    sets = len(weights)
    numbers = range(sets * block_count(rows))
    replies = Replies(session.next_seed("weighted sum"), fresh_key(), numbers)
    zero = channel.receive_array(CIPHERTEXTS, (N,), np.uint64)
    chunks = _chunks(ours)

    def task(blocks: range) -> tuple[object, ...]:
        c = top_bytes.receive(channel, CIPHERTEXTS, (len(blocks), width, N), word_bytes)
        these = replies[sets * blocks.start : sets * blocks.stop]
        return these, zero, c, ours, weights, blocks, session.workers.scratch

    results = []
    for result in session.workers.map(_combine, map(task, chunks)):
        results.append(result)
        session.observer.progress(_STAGE, len(results), len(chunks))
    for reply, _ in results:
        top_bytes.send(channel, MASKED_SCORES, fetch(reply, "<u8"), word_bytes)
    return in_files([shares for _, shares in results], chunks, (sets, rows), "<u8")


def participate(session: Session, ours: Matrix, sets: int, word_bytes: int) -> Reader:
    """As `initiate`, for so many sets of weights. Our shares are uniform."""
    channel = session.channel
    chunks = _chunks(ours)
    encryptor = rlwe.Encryptor(session.next_seed("weighted sum"), fresh_key())
    channel.send_array(CIPHERTEXTS, encryptor.encrypt_blocks(0, np.zeros((1, N), np.uint64))[0])
    tasks = ((encryptor, ours, blocks) for blocks in chunks)
    for done, ciphertexts in enumerate(session.workers.map(_encrypt, tasks), 1):
        top_bytes.send(channel, CIPHERTEXTS, ciphertexts, word_bytes)
        session.observer.progress(_STAGE, done, len(chunks))

    def decryption(blocks: range) -> tuple[object, ...]:
        reply = top_bytes.receive(channel, MASKED_SCORES, (2 * sets * len(blocks) * N,), word_bytes)
        return encryptor, reply, session.workers.scratch

    files = list(session.workers.map(_decrypt, map(decryption, chunks)))
    return in_files(files, chunks, (sets, ours.shape[1]), "<u8")


def traffic(columns: int, sets: int, rows: int, word_bytes: int) -> int:
    """The bytes of one call."""
    return N * (8 + word_bytes * (columns + 2 * sets) * block_count(rows))


def _chunks(matrix: Matrix) -> list[range]:
    return split(range(block_count(matrix.shape[1])), _CHUNK_POLYNOMIALS // matrix.shape[0])


def _first_polynomial(matrix: Matrix, blocks: range) -> int:
    return 1 + blocks.start * int(matrix.shape[0])


def _encrypt(encryptor: rlwe.Encryptor, ours: Matrix, blocks: range) -> Words:
    shares = read_blocks(ours, blocks)
    ciphertexts = encryptor.encrypt_blocks(_first_polynomial(ours, blocks), shares.reshape(-1, N))
    return ciphertexts.reshape(shares.shape)


def _combine(
    replies: Replies,
    zero: Words,
    c: Words,
    ours: Matrix,
    weights: Words,
    blocks: range,
    scratch: Path,
) -> tuple[Path, Path]:
    """Files of one chunk's reply, and of our shares."""
    mask = Stream(derive(replies.key, "mask"), blocks.start).words(len(blocks), len(weights), N)
    first = _first_polynomial(ours, blocks)
    reply = evaluation.weighted_sums(zero, first, c, weights, replies, mask)
    own = np.stack([evaluation.weighted(weights, block) for block in read_blocks(ours, blocks)])
    return store(scratch, reply), store(scratch, own + mask)


def _decrypt(encryptor: rlwe.Encryptor, reply: Words, scratch: Path) -> Path:
    r, v = reply.reshape(2, -1, N)
    return store(scratch, encryptor.decrypt(r, v))
