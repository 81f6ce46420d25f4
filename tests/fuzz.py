"""Fuzz the decoders, and then whole jobs, for some minutes: fuzz.py [MINUTES] [SEED]."""

import itertools
import os
import random
import sys
import time
import traceback
import warnings
from contextlib import suppress

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import msgspec
from mutations import MALFORMED, PLAUSIBLE
from spoiling import check, feed, real_transcript
from steps import METHODS

from fedscreen.errors import FedscreenError
from fedscreen.link import channel


def decoders(seconds, rng):
    kinds = {kind.__name__: kind for kind in channel.Message.__subclasses__()}
    corpus = [
        (kinds[message["type"]], msgspec.msgpack.encode((0, message)))
        for method in METHODS
        for message in real_transcript(method).messages()
        if "data" not in message or message["step"] == "base offer"
    ]
    deadline, count = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        kind, frame = rng.choice(corpus)
        for _ in range(rng.randint(1, 4)):
            at, donor = rng.randrange(len(frame) + 1), rng.choice(corpus)[1]
            piece = rng.choice(
                [rng.randbytes(rng.randrange(4)), donor[rng.randrange(len(donor)) :][:12]]
            )
            frame = frame[:at] + piece + frame[at + rng.choice([0, 1, len(piece)]) :]
        with suppress(FedscreenError):
            feed(frame).receive(kind)
        count += 1
    return count


def jobs(seconds, rng):
    deadline, count, failures = time.monotonic() + seconds, 0, 0
    for kind in itertools.cycle(MALFORMED + PLAUSIBLE * 8):
        if time.monotonic() > deadline:
            break
        try:
            count += check(rng.choice(METHODS), kind, rng.getrandbits(32))
        except AssertionError:
            failures += 1
            traceback.print_exc(-4)
    return count, failures


if __name__ == "__main__":
    minutes = float(sys.argv[1]) if sys.argv[1:] else 5
    generator = random.Random(sys.argv[2] if sys.argv[2:] else 0)
    channel.PATIENCE_SECONDS = 0.2
    warnings.simplefilter("ignore", RuntimeWarning)
    print(f"{decoders(15 * minutes, generator):,} frames decoded")
    spoilt, failed = jobs(45 * minutes, generator)
    print(f"{spoilt:,} jobs with a spoilt frame, {failed} failures")
    sys.exit(bool(failed))
