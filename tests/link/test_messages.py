"""Bad messages give a protocol error: no crash, no hang and no large allocation."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest
from mutations import MALFORMED, PLAUSIBLE
from spoiling import check, feed
from steps import METHODS, small_job

from fedscreen.errors import ProtocolError
from fedscreen.jobs.handshake import ParticipantDone
from fedscreen.link import channel
from fedscreen.link.channel import Channel, Pipe
from fedscreen.link.steps import Step
from fedscreen.mpc.session import Hello
from fedscreen.party.audit import Audit


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 0.2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", MALFORMED + PLAUSIBLE)
@pytest.mark.thorough_after(4)
def test_each_kind_of_mutation_once(kind):
    assert any(check(method, kind, "once") for method in ("stability", "open"))


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", MALFORMED + PLAUSIBLE)
@pytest.mark.parametrize("seed", range(3))
def test_mutated_transcripts_of_every_method(kind, seed):
    assert sum(check(method, kind, seed) for method in METHODS) >= 3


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


def test_a_step_is_sent_only_by_its_sender_and_once_it_is_logged():
    logged = set()
    ours = Channel(Pipe(), "initiator", logged)
    with pytest.raises(RuntimeError, match="not the initiator's"):
        ours.send_array(Step("tags", "participant", ""), np.zeros(1))
    with pytest.raises(RuntimeError, match="not the initiator's"):
        ours.send(ParticipantDone())
    opening = Step("share", "either", "", opens=("vif", "gain"))
    with pytest.raises(RuntimeError, match="does not yet list"):
        ours.send_array(opening, np.zeros(1))
    assert ours.sent == 0
    logged.add("gain")
    ours.send_array(opening, np.zeros(1))
    assert ours.sent > 0


@pytest.mark.parametrize(
    ("method", "output"),
    [("gain", "bin-counts"), ("gain", "gain"), ("woe", "vif"), ("stability", "stability")],
)
def test_a_job_that_forgets_to_log_an_output_cannot_open_it(method, output, monkeypatch):
    disclose = Audit.disclose
    monkeypatch.setattr(
        Audit, "disclose", lambda log, *outputs: disclose(log, *(set(outputs) - {output}))
    )
    job = small_job(method)
    assert isinstance(job.result, Exception)
    assert any("does not yet list" in repr(end) for end in (job.result, job.answered))


def test_an_array_is_allocated_for_the_expected_shape_only():
    piece = {"type": "Piece", "step": "tags", "shape": [2**60], "data": b"x"}
    with pytest.raises(ProtocolError, match="wrong shape"):
        feed(msgspec.msgpack.encode((0, piece))).receive_array(
            Step("tags", "participant", ""), (1,), np.uint8
        )


CAPPED = """
import resource, sys
import msgspec
from spoiling import check, feed
from steps import small_job

def tamper(sender, number, frame):
    turn, message = msgspec.msgpack.decode(frame)
    if message["type"] == kind:
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 300_000_000, resource.RLIM_INFINITY))
        assert change.keys() <= message.keys()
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
    reader = job.answered if kind.startswith("Init") else job.result
    print(type(reader).__name__, getattr(reader, "cause", "").lower())
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc and setrlimit")
@pytest.mark.thorough
def test_a_claim_past_a_limit_is_refused_under_a_cap_on_memory(request):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        cwd=request.path.parents[1],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.split() == ["ProtocolError", "protocol"] * 9, done.stderr
