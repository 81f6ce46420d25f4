"""A peer that is killed, frozen, interrupted, busy or on another version, and a link that fails.

By default real processes meet each fault at a few steps. `make faults` tries every step.
"""

import os
import signal
import sys
import time
from functools import cache

import pandas as pd
import psutil
import pytest
from links import VENDOR
from parties import ROLES, normal
from processes import FAULTY, Pair, Relay, wait_until
from steps import METHODS, STEPS, small_job

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
IS_EXHAUSTIVE = bool(os.environ.get("FEDSCREEN_ALL_FAULTS"))
SOME = [
    ("killed", "stability", "initiator", "InitiatorStability"),
    ("interrupted", "stability", "participant", "rounded PSI"),
    ("killed", "sealed", "initiator", "masked values"),
    ("killed", "open", "participant", "tags"),
    ("interrupted", "regression", "initiator", "masked gradient"),
    ("frozen", "open", "initiator", "ciphertexts"),
    ("frozen", "sealed", "participant", "blinded pivots"),
    ("killed", "mismatch", "initiator", "InitiatorKeys"),
    ("killed", "gain", "initiator", "masked scores"),
    ("killed", "join", "participant", "joined rows"),
    ("killed", "cover", "participant", "masked rows"),
]
ALL = [(fault, *step) for step in STEPS for fault in ("killed", "frozen", "interrupted")]
CUTS = [
    ("stability", "participant", "ParticipantDone"),
    ("open", "initiator", "Hello"),
    ("woe", "participant", "masked lookups"),
    ("sealed", "participant", "worst feature"),
    ("mismatch", "initiator", "InitiatorKeys"),
]
VERSIONS = [
    ("version", m, role, "Hello")
    for m in (METHODS if IS_EXHAUSTIVE else ["sealed"])
    for role in ROLES
]
BEFORE_DATA = {
    "Hello",
    "InitiatorScreen",
    "InitiatorStart",
    "ParticipantOffer",
    "InitiatorStability",
    "ParticipantColumns",
    "InitiatorAsking",
}


def prepare(pair, method):
    """The vendor's data. Its key is always the same, since some noise follows from that."""
    (pair.vendor.folder / "vendor.key").write_bytes(VENDOR[0])
    (pair.vendor.folder / "vendor.crt").write_bytes(VENDOR[1])
    (pair.bank.folder / "peer.crt").write_bytes(VENDOR[1])
    path = pair.vendor.folder / "data.csv"
    data = pd.read_csv(path)[["id", "day", "a", "c"]]
    if method == "sealed":
        data = data.assign(**normal("x0 x1 x2 x3", 700), t=["x", "y", "z", "z"] * 175)
    if method == "join":
        data = pd.concat([data, *(data.assign(id=data["id"] + letter) for letter in "abcdefghi")])
    if method == "mismatch":
        data = data.assign(id=data["id"] + "?")
    data.to_csv(path, index=False)


def arguments(pair, method):
    gain = ("evaluate", *pair.SCREEN[1:], "--label", "y", "--exclude", "b", "--sizes", "1")
    return {
        "stability": ("stability", "data.csv", "--time", "day", "--out", "out"),
        "open": (*pair.SCREEN, "--method", "open", "--label", "y", "--time", "day"),
        "regression": (*pair.SCREEN, "--method", "regression", "--exclude", "y"),
        "alone": (*pair.SCREEN, "--exclude", "a,b,y", "--match", "shared"),
        "woe": (*pair.SCREEN, "--label", "y", "--exclude", "b"),
        "gain": gain,
        "join": gain,
        "cover": (*pair.SCREEN, "--exclude", "y", "--match", "cover"),
    }.get(method, (*pair.SCREEN, "--exclude", "y"))


def numbers(result):
    keys = ("kept", "iv", "psi", "vif", "vif_final")
    return [float(feature.get(key) or 0) for feature in result["features"] for key in keys]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    @cache
    def run(method):
        both = Pair(tmp_path_factory.mktemp("uninterrupted").resolve())
        launch(both, method)
        assert (both.bank.finish(), both.vendor.finish()) == (0, 0)
        return pytest.approx(numbers(both.bank.result), rel=1e-4, abs=1e-5)

    return run


def launch(pair, method, initiator=("none", ""), participant=("none", "")):
    """Start both sides, each with a fault and the step at which it comes."""
    prepare(pair, method)
    pair.serve(program=(FAULTY, *participant))
    pair.bank.start(*arguments(pair, method), "--config", "bank.toml", program=(FAULTY, *initiator))


def start(pair, fault, method, sender, step):
    """The side that has the fault, once it has come."""
    launch(pair, method, **{sender: (fault, step)})
    victim = pair.bank if sender == "initiator" else pair.vendor
    wait_until(lambda: victim.process.poll() is not None or "FAULT" in victim.output, 120)
    assert "FAULT" in victim.output, victim.output
    return victim


@pytest.mark.parametrize("method", [*METHODS, "mismatch"])
@pytest.mark.thorough
def test_the_list_of_steps_is_complete(method):
    transcript = small_job(method).transcript
    assert {
        (method, role, kind) for role in ROLES for kind in transcript.kinds(role) - {"Abort"}
    } == {s for s in STEPS if s[0] == method}


@pytest.mark.parametrize(
    ("fault", "method", "sender", "step"), (ALL if IS_EXHAUSTIVE else SOME) + VERSIONS
)
@pytest.mark.thorough_after(1)
def test_the_other_side_ends_cleanly(fault, method, sender, step, pair):
    earlier = pair.bank.folder / "out" / "result.json"
    earlier.parent.mkdir()
    earlier.write_text("an earlier result")
    with Relay(pair.port) as relay:
        pair.configure(bank=f'connect = "127.0.0.1:{relay.port}"\nwait = 90', patience=2)
        victim = start(pair, fault, method, sender, step)
        other = pair.vendor if victim is pair.bank else pair.bank
        # `serve` outlives a failure that came before it used any data.
        stays_up = other is pair.vendor and step in BEFORE_DATA
        wait_until(
            lambda: (
                "Still waiting" in other.output if stays_up else other.process.poll() is not None
            ),
            60,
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


@pytest.mark.parametrize(("method", "sender", "step"), STEPS if IS_EXHAUSTIVE else CUTS)
@pytest.mark.thorough
def test_a_cut_link_changes_nothing(method, sender, step, pair, uninterrupted):
    with Relay(pair.port) as relay:
        pair.configure(bank=f'connect = "127.0.0.1:{relay.port}"\nwait = 90')
        start(pair, "cut", method, sender, step)
        relay.stall(2)  # so that the message is lost on its way
        time.sleep(1.5)
        relay.cut(0.5)
        codes = pair.bank.finish(240), pair.vendor.finish()
    if method == "mismatch":
        assert codes == (3, 3) and "IDs are usually" in pair.bank.output
    else:
        assert codes == (0, 0) and numbers(pair.bank.result) == uninterrupted(method)
        assert "Waiting up to 300 seconds" in pair.bank.output + pair.vendor.output


@pytest.mark.parametrize("outage", ["cut", "stall"])
@pytest.mark.parametrize("listener", ["vendor", "bank"] if IS_EXHAUSTIVE else ["vendor"])
@pytest.mark.thorough
def test_an_outage_of_a_minute(listener, outage, pair, uninterrupted):
    with Relay(pair.port) as relay:
        ends = dict.fromkeys(("bank", "vendor"), f'connect = "127.0.0.1:{relay.port}"\nwait = 90')
        pair.configure(**ends | {listener: f'listen = "127.0.0.1:{pair.port}"'})
        start(pair, "cut", "sealed", "initiator", "masked values")
        getattr(relay, outage)(60)
        assert (pair.bank.finish(200), pair.vendor.finish()) == (0, 0)
    assert numbers(pair.bank.result) == uninterrupted("sealed")
    for side in (pair.bank, pair.vendor):
        assert "The link is down" in side.output and "The link is back" in side.output
        outcomes = [entry["outcome"] for entry in side.audit if entry["outcome"] != "disclosing"]
        assert outcomes == ["asked", "started", "done"]


@pytest.mark.thorough
def test_a_link_that_is_cut_again_and_again(pair, uninterrupted):
    with Relay(pair.port) as relay:
        pair.configure(bank=f'connect = "127.0.0.1:{relay.port}"\nwait = 90')
        launch(pair, "sealed")
        bank = pair.bank
        cuts = 0
        while bank.process.poll() is None:
            if relay.carried > 1_200_000:
                relay.cut(0)
                relay.carried = 0
                cuts += 1
            time.sleep(0.001)
        assert (bank.finish(), pair.vendor.finish()) == (0, 0)
    assert cuts >= 5 and numbers(bank.result) == uninterrupted("sealed")


@pytest.mark.thorough
def test_half_a_megabit(pair, uninterrupted):
    with Relay(pair.port, bits_a_second=500_000) as relay:
        pair.configure(bank=f'connect = "127.0.0.1:{relay.port}"\nwait = 90')
        launch(pair, "alone")
        assert (pair.bank.finish(280), pair.vendor.finish()) == (0, 0)
    assert numbers(pair.bank.result) == uninterrupted("alone")
    assert "link is down" not in pair.bank.output


@pytest.mark.parametrize("sender", ROLES)
@pytest.mark.thorough
def test_a_peer_that_restarts_without_the_job_ends_it(sender, pair):
    victim = start(
        pair, "killed", "open", sender, "ciphertexts" if sender == "initiator" else "tags"
    )
    other = pair.vendor if victim is pair.bank else pair.bank
    wait_until(lambda: "Waiting up to 300 seconds" in other.output)
    again = (
        (*pair.SCREEN, "--config", "bank.toml") if victim is pair.bank else ("serve", "vendor.toml")
    )
    victim.start(*again)
    assert other.finish(60) == 4 and "restarted without this job" in other.output


@pytest.mark.parametrize(
    ("sender", "step"), [("participant", "tags"), ("initiator", "InitiatorEntering")]
)
@pytest.mark.thorough
def test_a_busy_peer_is_not_dropped(sender, step, pair):
    start(pair, f"busy {180 if IS_EXHAUSTIVE else 30}", "sealed", sender, step)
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
@pytest.mark.thorough_after(1)
def test_a_local_peer_is_never_left_behind(target, number, code, pair):
    bank = pair.bank.start(
        *pair.SCREEN, "--local-peer", "../vendor/data.csv", program=(FAULTY, "cut", "ciphertexts")
    )
    wait_until(lambda: "FAULT" in bank.output)
    own = psutil.Process(bank.process.pid)
    (peer,) = (child for child in own.children() if "fedscreen.party.rehearsal" in child.cmdline())
    (peer if target == "peer" else own).send_signal(signal.Signals[number])
    assert bank.finish(60) == code
    bank.assert_nothing_is_left()
    assert not (bank.folder / "out" / "result.json").exists()
