"""What users stored with a release opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from parties import normal, screen

from fedscreen import Result
from fedscreen.config import loading
from fedscreen.features import reference
from fedscreen.results.notes import Note

STORED = Path(__file__).parents[1] / "stored"


def contains(found, stored):
    if isinstance(stored, dict):
        return all(key in found and contains(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(contains, found, stored))
    return found == stored


@pytest.mark.parametrize(
    "path",
    sorted(
        p for p in STORED.glob("*/*.json") if p.stem not in ("baseline", "history", "vendor.quota")
    ),
    ids=lambda path: path.stem,
)
def test_results(path, tmp_path):
    Result.load(path).save(tmp_path)
    assert contains(Result.load(tmp_path).to_dict(), json.loads(path.read_bytes()))


def test_the_settings_that_init_wrote():
    party = loading.load(STORED / "1" / "party.toml", {})
    assert (party.link.listen, party.policy.allow) == ("0.0.0.0:7443", ())
    assert Path(party.link.key) == STORED / "1" / "bank.key"


def test_a_result_of_0_1_is_reported_with_what_that_release_disclosed(tmp_path):
    result = Result.load(STORED / "1" / "sealed.json")
    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "every VIF after each step to 0.001" in page
    assert "counted as missing for VIF: 1" in page and "(support guard)" in page
    assert f"{result.record.features[0].vif:.3f}" in page


def test_a_job_appends_to_an_earlier_audit_log(tmp_path):
    log = Path(shutil.copy(STORED / "1" / "log.jsonl", tmp_path))
    earlier = log.read_text()
    screen(normal("a"), normal("b"), audit_log=log)
    assert log.read_text().startswith(earlier)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [line["format"] for line in lines] == [1] * 6 and lines[1].keys() <= lines[-1].keys()


def test_a_toml_that_lifted_the_guard_on_near_repeats(tmp_path):
    (tmp_path / "old.toml").write_text("[policy]\nallow_repeat = true\nmin_rows = 200\n")
    assert loading.load(tmp_path / "old.toml", {}).policy.min_rows == 200


def test_a_result_from_before_noise_says_that_its_counts_were_exact():
    result = Result.load(STORED / "1" / "evaluate.json")
    assert (
        result.record.noise == 0 and "counts-0.2" in result.tables["disclosure"].to_dict()["output"]
    )


def test_notes_that_were_stored_in_english_get_their_codes():
    result = Result.load(STORED / "1" / "screen.json").record
    sample = reference.load(STORED / "1" / "baseline.json")
    notes = [Note("encoding", {"encoding": "utf-8"})]
    assert result.input.coded_notes == sample.input.coded_notes == notes
