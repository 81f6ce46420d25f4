"""The terms and prices of `compare`, from its flags to each vendor's value."""

from pathlib import Path

import pytest

import fedscreen
from fedscreen import InputError, Result, cli

STORED = Path(__file__).parents[1] / "stored" / "1"
TERMS = ["--approval", "0.7", "--loss", "1000", "--profit", "100"]


@pytest.fixture
def compare(tmp_path):
    """Runs the command on two vendors with one result, and gives the value of each, best first."""
    for name in ("acme", "budget"):
        (tmp_path / f"{name}.json").write_bytes((STORED / "evaluate.json").read_bytes())

    def run(*flags):
        results = sorted(map(str, tmp_path.glob("*.json")))
        cli.run(["compare", *results, "--out", str(tmp_path / "out"), *flags])
        return {v.name: v.value for v in Result.load(tmp_path / "out").record.vendors}

    return run


def test_each_vendor_pays_its_own_price(compare):
    values = compare(*TERMS, "--price", "acme=5", "--price", "budget=1")
    assert list(values) == ["budget", "acme"]
    saved = values["budget"].per_applicant - values["acme"].per_applicant
    assert saved == pytest.approx(4 * values["acme"].hit_rate, abs=1e-3)
    assert [value.price for value in compare(*TERMS, "--price", "2").values()] == [2, 2]


def test_one_result_keeps_the_terms_that_are_not_given():
    result = Result.load(STORED / "evaluate.json")
    result.record.settings["job"] |= {"approval": 0.6, "loss": 9, "profit": 1, "price": 3}
    value = fedscreen.compare(result, price=0).record.vendors[0].value
    assert (value.approval, value.loss, value.profit, value.price) == (0.6, 9, 1, 0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--price", "acme=1,other=2"], "names 'other', but the vendors are 'acme', 'budget'"),
        (["--price", "acme=1"], "'budget' has no price"),
        (["--price", "acme=1,acme=2"], "once for each"),
        (["--price", "1", "--price", "acme=2"], "once for each"),
        (["--price", "cheap"], "a price is a number"),
        (["--price", "acme=-1,budget=1"], "job.price"),
        (["--price", "nan"], "job.price"),
        (["--approval", "70"], "job.approval"),
    ],
)
def test_bad_terms_are_named(compare, capsys, flags, words):
    with pytest.raises(SystemExit, match="2"):
        compare(*TERMS, *flags)
    assert words in capsys.readouterr().err


def test_drift_has_no_price():
    with pytest.raises(InputError, match="no gain to value"):
        fedscreen.compare([STORED / "stability.json"] * 2, price=1)
