"""The audit log never claims less than was disclosed."""

import json
import sys

import msgspec
import pytest
import steps
from parties import ROLES, attempt
from processes import FAULTY

import fedscreen
from fedscreen import cli

# For a step, the disclosures of which the log must hold one. With none, it need only have a line.
CARRIES = {
    "InitiatorScreen": "",
    "InitiatorStability": "",
    "ParticipantOffer": "",
    "ParticipantColumns": "",
    "tags": "hidden-match covered-ids matched-ids",
    "covered buckets": "covered-ids",
    "matched rows": "matched-ids",
    "ParticipantCells": "hidden-guards",
    "BinShape": "bin-edges",
    "rounded counts": "bin-counts",
    "rounded correlations": "correlation",
    "own correlations": "correlation",
    "masked gradient": "regression",
    "InitiatorEntering": "vif correlation regression",
    "blinded pivots": "vif gain",
    "rounded VIFs": "vif",
    "best feature": "gain",
    "ROC steps": "gain",
    "InitiatorBins": "stability",
    "ParticipantAnswers": "stability",
    "shares by bin": "drift-bins",
}


@pytest.mark.parametrize("method", steps.METHODS)
@pytest.mark.thorough_after(2)
def test_whenever_a_frame_leaves_its_disclosure_is_already_on_disk(method, tmp_path, monkeypatch):
    """The log at that moment is what a kill would leave."""
    checked = []

    def look(sender, number, frame):
        message = msgspec.msgpack.decode(frame)[1]
        if (needed := CARRIES.get(message.get("step", message["type"]))) is not None:
            last = json.loads((tmp_path / sender).read_bytes().splitlines()[-1])
            checked.append(not needed or bool(set(needed.split()) & set(last["disclosed"])))
        return [frame]

    logs = {"audit_log": tmp_path / "initiator", "peer": {"audit_log": tmp_path / "participant"}}
    monkeypatch.setattr(
        steps, "attempt", lambda *data, **options: attempt(*data, **options, **logs)
    )
    result = steps.small_job(method, look).result
    assert len(checked) > 4 and all(checked)
    ends = [list(fedscreen.audit(tmp_path / role).lines.values())[-1] for role in ROLES]
    assert {end.job_id for end in ends} == {result.job_id} and ends[0].request == ends[1].request
    assert {"columns", "bins", "groups"} <= ends[0].request.keys()
    assert ends[0].disclosed == ends[1].disclosed == result.learnt


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_kill_after_the_correlations_have_gone_out(pair, capsys):
    pair.configure(patience=0)
    pair.serve(program=(FAULTY, "killed", "own correlations"))
    assert pair.screen("--method", "open", "--exclude", "y") == 4
    assert pair.vendor.audit[-1]["disclosed"] == ["matched-ids", "correlation"]
    cli.run(["audit", str(pair.vendor.folder / "vendor.audit.jsonl")])
    output = "".join(capsys.readouterr())
    assert all(words in output for words in ("unfinished", "match shared", "cannot show"))
