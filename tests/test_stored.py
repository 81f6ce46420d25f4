"""What users stored with a release opens, whole, in every later one."""

import json
from pathlib import Path

import pytest

from fedscreen import Result
from fedscreen.model import settings

STORED = Path(__file__).with_name("stored")


def contains(found, stored):
    if isinstance(stored, dict):
        return all(key in found and contains(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(contains, found, stored))
    return found == stored


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.json")), ids=lambda path: path.stem)
def test_results(path, tmp_path):
    Result.load(path).save(tmp_path)
    assert contains(Result.load(tmp_path).to_dict(), json.loads(path.read_bytes()))


def test_the_settings_that_init_wrote():
    party = settings.load(STORED / "1" / "party.toml", {})
    assert (party.link.listen, party.policy.allow) == ("0.0.0.0:7443", ())
    assert Path(party.link.key) == STORED / "1" / "bank.key"
