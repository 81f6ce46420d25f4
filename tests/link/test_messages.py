"""Bad messages give a protocol error: no crash, no hang and no large allocation."""

import random
import subprocess
import sys
from functools import cache

import msgspec
import numpy as np
import pytest
from mutations import MALFORMED, PLAUSIBLE, tampering
from parties import ROLES
from steps import METHODS, small_job

from fedscreen.errors import FedscreenError, LinkError, ProtocolError
from fedscreen.link import channel
from fedscreen.link.channel import Channel, Pipe
from fedscreen.mpc.session import Hello


@cache
def real_transcript(method):
    return small_job(method).transcript


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 0.2)


def check(method, kind, seed):
    """Whether a frame was spoilt."""
    tamper, place = tampering(kind, real_transcript(method), random.Random(f"{method}{kind}{seed}"))
    if tamper is None:
        return False
    job = small_job(method, tamper)
    outcomes = dict(zip(ROLES, (job.result, job.answered), strict=True))
    for outcome in outcomes.values():
        if isinstance(outcome, Exception) and not isinstance(outcome, FedscreenError):
            raise AssertionError(f"{kind} {place}, seed {seed}") from outcome
    if kind in MALFORMED:
        assert isinstance(job.result, LinkError), place
        # A dropped last frame looks like a lost link, which it is.
        is_last = (kind, place[1]) == ("dropped", "ParticipantDone")
        assert is_last or any(
            isinstance(outcome, ProtocolError) for outcome in outcomes.values()
        ), place
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", MALFORMED + PLAUSIBLE)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in (1, 2))]
)
def test_mutated_transcripts(kind, seed):
    assert sum(check(method, kind, seed) for method in METHODS) >= 3


def feed(*frames):
    pipe = Pipe()
    for frame in frames:
        pipe.inbox.put(frame)
    pipe.ended.set()
    return Channel(pipe)


@pytest.mark.parametrize(
    "frame",
    [
        b"",
        b"\x92\x00" + b"\x91" * 100_000,
        b"\x92\x00\xdf\xff\xff\xff\xff",
        b"\x92\x00\x81\xa1x" + b"\x91" * 100_000,
        b"\x80\x04pickle",
    ],
    ids=["empty", "deep", "four billion entries", "deep field", "pickle"],
)
def test_frames_that_are_no_message(frame):
    with pytest.raises(ProtocolError):
        feed(frame).receive(Hello)


def test_an_array_is_allocated_for_the_expected_shape_only():
    piece = {"type": "Piece", "step": "tags", "shape": [2**60], "data": b"x"}
    with pytest.raises(ProtocolError, match="wrong shape"):
        feed(msgspec.msgpack.encode((0, piece))).receive_array("tags", (1,), np.uint8)


CAPPED = """
import resource, sys
import msgspec
from steps import small_job

def tamper(sender, number, frame):
    turn, message = msgspec.msgpack.decode(frame)
    if message["type"] == kind:
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 300_000_000, resource.RLIM_INFINITY))
        message.update(change)
    return [msgspec.msgpack.encode((turn, message))]

for method, kind, change in [
    ("open", "InitiatorScreen", {"rows": 130_000_001}),
    ("open", "ParticipantOffer", {"rows": 2**62}),
    ("open", "InitiatorScreen", {"bins": 10**9}),
    ("open", "ParticipantOffer", {"features": [["x", "number"]] * 3001}),
    ("open", "ParticipantOffer", {"features": [["x" * 257, "number"]]}),
    ("open", "InitiatorScreen", {"groups": 8}),
    ("open", "InitiatorEntering", {"columns": 4001}),
    ("stability", "InitiatorAsking", {"features": 3001}),
    ("stability", "InitiatorStability", {"own_periods": ["2024"] * 2001}),
]:
    job = small_job(method, tamper)
    print(type(job.answered if kind.startswith("Init") else job.result).__name__)
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc and setrlimit")
def test_a_claim_past_a_limit_is_refused_under_a_cap_on_memory(request):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        cwd=request.path.parents[1],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.split() == ["ProtocolError"] * 9, done.stderr
