"""The product alone, both roles over an in-memory channel, beside numpy.corrcoef."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from fedscreen.config.settings import Compute, Role
from fedscreen.link.channel import Channel, Pipe
from fedscreen.mpc import product
from fedscreen.mpc.session import greet
from fedscreen.observer import Observer
from fedscreen.protocols.vif.in_the_open import CROSS
from fedscreen.store import pool

ROWS, WIDTH = 1_000_000, 50


def party(role: Role, pipe: Pipe, columns: np.ndarray) -> np.ndarray | None:
    with pool.start(Compute(threads=1)) as workers:
        session = greet(Channel(pipe, role, {"correlation"}), role, workers, Observer())
        share = product.multiply(session, columns, WIDTH, product.CORRELATIONS)
        return share.take(session, CROSS) if session.initiating else share.give(session, CROSS)


def main() -> None:
    pooled = np.random.default_rng(0).standard_normal((2 * WIDTH, ROWS))
    pooled -= pooled.mean(axis=1, keepdims=True)
    pooled /= np.sqrt(np.vecdot(pooled, pooled))[:, None]
    seconds = []
    for _ in range(2):  # the second call finds its memory warm
        start = time.process_time()
        expected = np.corrcoef(pooled)
        seconds.append(time.process_time() - start)
    near = Pipe()
    pipes, start = (near, Pipe(near.outbox, near.inbox)), time.process_time()
    with ThreadPoolExecutor(2) as threads:
        found, _ = threads.map(party, ("initiator", "participant"), pipes, np.split(pooled, 2))
    cpu = time.process_time() - start
    error = np.abs(found - expected[:WIDTH, WIDTH:]).max()
    print(json.dumps({"cpu": cpu, "corrcoef": seconds[0], "warm": seconds[1], "error": error}))


with threadpool_limits(1):
    main()
