"""The participant's cap on bins."""

import msgspec
import numpy as np
import pytest
from parties import attempt, normal, screen, stability

Z = normal("a b e", 3000)
OURS = {"y": Z["a"] + Z["b"] + Z["e"] > 1}
THEIRS = {"x": Z["a"], "few": (Z["b"] * 4).round(), "t": np.char.mod("L%d", Z["b"] * 4)}
POLICY = {"max_bins": 12}


@pytest.mark.parametrize("options", [{}, {"match": "shared", "binning": "quantile"}])
@pytest.mark.thorough_after(1)
def test_it_caps_fine_bins_and_levels(options):
    job = screen(OURS, THEIRS, label="y", policy=POLICY, **options)
    told = [m["kinds"].count("value") for m in job.transcript.messages() if m["type"] == "BinShape"]
    assert len(told) == 3 and 8 <= min(told) <= max(told) <= 12 and job["x"].iv > 0.5


def test_a_job_that_asks_for_more_is_refused():
    refused = attempt("screen", OURS, THEIRS, label="y", policy=POLICY, bins=13)
    assert "max_bins is 12" in str(refused.result)
    assert "tags" not in refused.transcript.kinds("participant")
    assert "have more: t" in str(attempt("stability", THEIRS, THEIRS, policy=POLICY).result)
    assert stability(THEIRS, THEIRS, policy=POLICY, exclude="t")["x"].psi < 1e-4


def test_the_participant_enforces_it_itself():
    def hide_the_cap(sender, number, frame):
        turn, message = msgspec.msgpack.decode(frame)
        if "max_bins" in message:
            message["max_bins"] = 99
        return [msgspec.msgpack.encode((turn, message))]

    sample = normal("a")
    job = attempt("stability", sample, sample, policy={"max_bins": 9}, tamper=hide_the_cap)
    assert job.answered.cause == "many-bins"
    assert "rounded PSI" not in job.transcript.kinds("participant")
