from pathlib import Path

import pytest

from fedscreen.config import loading
from fedscreen.errors import InputError, RefusedError
from fedscreen.observer import Observer
from fedscreen.party.rehearsal import options, peer

READING = {"decimal": "comma", "date_order": "dmy", "skip_lines": [7]}
OURS = loading.load(None, {"path": "bank.csv", "id": "id", "text": ["#3", "zip"]} | READING)


def test_another_file_shares_columns_by_name_and_no_reading_option():
    other, same = (
        options.for_data_file(Path(name), OURS, (), "screen").data
        for name in ("vendor.csv", "bank.csv")
    )
    assert (other.id, other.text, other.decimal) == (("id",), ("zip",), None)
    assert (same.text, same.decimal, same.skip_lines) == (("#3", "zip"), "comma", (7,))


@pytest.mark.parametrize(
    ("flags", "taken"),
    [
        (["--decimal"], ("comma", None, ())),
        (["--skip-lines"], (None, None, (7,))),
        ([], ("comma", "dmy", ())),
    ],
)
def test_the_peer_borrows_what_its_error_offers_whatever_the_words(flags, taken):
    theirs = options.for_data_file(Path("vendor.csv"), OURS, (), "screen")
    data = options.mended(
        OURS.data, theirs, InputError("A cell says --date-order.", flags=flags)
    ).data
    assert (data.decimal, data.date_order, data.skip_lines) == taken
    assert options.mended(OURS.data, theirs, RefusedError("Too few rows.")) is None


def test_a_peer_that_needs_an_option_says_how_to_give_it_one(tmp_path):
    (file := tmp_path / "vendor.csv").write_text("id,x\na,1\nb,2\nc,3\nd,oops\n")
    ours = loading.load(None, {"id": "id", "audit_log": tmp_path / "log.jsonl"})
    with (
        peer.start(file, ours, (), "screen", Observer()) as second,
        pytest.raises(InputError, match=r"line 5.*--missing.*\n.*name a TOML"),
    ):
        second.link()
