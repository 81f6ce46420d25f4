"""A peer that is killed, frozen, cut off, interrupted, busy or on another version.

By default real processes meet each fault at a few steps. `make faults` tries every step.
"""

import os
import signal
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from parties import ROLES, normal
from processes import Relay, wait_until
from steps import METHODS, STEPS, small_job

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
IS_THOROUGH = bool(os.environ.get("FEDSCREEN_ALL_FAULTS"))
FAULTY = Path(__file__).with_name("faulty.py")
SOME = [
    ("killed", "sealed", "initiator", "masked values"),
    ("killed", "open", "participant", "tags"),
    ("killed", "stability", "initiator", "InitiatorStability"),
    ("interrupted", "regression", "initiator", "masked gradient"),
    ("interrupted", "stability", "participant", "rounded PSI"),
    ("frozen", "open", "initiator", "ciphertexts"),
    ("frozen", "sealed", "participant", "blinded pivots"),
    ("cut", "sealed", "participant", "worst feature"),
]
ALL = [(fault, *step) for step in STEPS for fault in ("killed", "frozen", "cut", "interrupted")]
VERSIONS = [
    ("version", m, role, "Hello")
    for m in (METHODS if IS_THOROUGH else ["sealed"])
    for role in ROLES
]
BEFORE_DATA = {
    "Hello",
    "InitiatorScreen",
    "InitiatorStart",
    "ParticipantOffer",
    "InitiatorStability",
    "InitiatorAsking",
    "InitiatorBins",
}


def start(pair, fault, method, sender, step):
    program = {
        role: (FAULTY, fault, step) if role == sender else ("-m", "fedscreen") for role in ROLES
    }
    arguments = {
        "stability": ("stability", "data.csv", "--time", "day", "--out", "out"),
        "open": (*pair.SCREEN, "--method", "open", "--label", "y", "--time", "day"),
    }.get(method, (*pair.SCREEN, "--method", method, "--exclude", "y"))
    if method == "sealed":
        path = pair.vendor.folder / "data.csv"
        pd.read_csv(path).assign(**normal("d e f g h", 700)).to_csv(path, index=False)
    pair.serve(program=program["participant"])
    pair.bank.start(*arguments, "--config", "bank.toml", program=program["initiator"])
    victim = pair.bank if sender == "initiator" else pair.vendor
    wait_until(lambda: "FAULT" in victim.output, 120)
    return victim


@pytest.mark.parametrize("method", METHODS)
def test_the_list_of_steps_is_complete(method):
    transcript = small_job(method).transcript
    assert {(method, role, kind) for role in ROLES for kind in transcript.kinds(role)} == {
        s for s in STEPS if s[0] == method
    }


@pytest.mark.parametrize(
    ("fault", "method", "sender", "step"), (ALL if IS_THOROUGH else SOME) + VERSIONS
)
def test_the_other_side_ends_cleanly(fault, method, sender, step, pair):
    earlier = pair.bank.folder / "out" / "result.json"
    earlier.parent.mkdir()
    earlier.write_text("an earlier result")
    with Relay(pair.port) as relay:
        pair.configure(bank=f'connect = "127.0.0.1:{relay.port}"\nwait = 90')
        victim = start(pair, fault, method, sender, step)
        relay.is_cut = fault == "cut"
        other = pair.vendor if victim is pair.bank else pair.bank
        # `serve` outlives a failure that came before it used any data.
        stays_up = other is pair.vendor and step in BEFORE_DATA
        wait_until(
            lambda: (
                "Still waiting" in other.output if stays_up else other.process.poll() is not None
            ),
            30,
        )
    assert other.process.poll() == (None if stays_up else 4)
    words = {"interrupted": "it was interrupted", "version": "protocol version"}
    assert words.get(fault, "link to the other side was lost") in other.output
    assert other.audit[-1]["outcome"] == "failed"
    if fault == "interrupted":
        assert (victim.finish(30), victim.audit[-1]["cause"]) == (130, "interrupted")
    for organisation in (victim, other):
        organisation.stop()
        organisation.assert_nothing_is_left()
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["an earlier result"]


@pytest.mark.parametrize(
    ("sender", "step"), [("participant", "tags"), ("initiator", "InitiatorEntering")]
)
def test_a_busy_peer_is_not_dropped(sender, step, pair):
    start(pair, f"busy {180 if IS_THOROUGH else 25}", "sealed", sender, step)
    assert (pair.bank.finish(240), pair.vendor.finish()) == (0, 0)


@pytest.mark.parametrize(
    ("target", "number", "code"),
    [
        ("peer", "SIGKILL", 4),
        ("peer", "SIGSTOP", 4),
        ("own", "SIGINT", 130),
        ("own", "SIGKILL", -9),
    ],
)
def test_a_local_peer_is_never_left_behind(target, number, code, pair):
    bank = pair.bank.start(
        *pair.SCREEN, "--local-peer", "../vendor/data.csv", program=(FAULTY, "cut", "ciphertexts")
    )
    wait_until(lambda: "FAULT" in bank.output)
    own = psutil.Process(bank.process.pid)
    (peer,) = (child for child in own.children() if "fedscreen.party.rehearsal" in child.cmdline())
    (peer if target == "peer" else own).send_signal(signal.Signals[number])
    assert bank.finish(30) == code
    bank.assert_nothing_is_left()
    assert not (bank.folder / "out" / "result.json").exists()
