"""`compare` on results of `evaluate`: by gain, or by value at any prices."""

import pytest
from msgspec.structs import replace
from reports import frozen, page_of, stored, valued, workbook_of

import fedscreen
from fedscreen import Result
from fedscreen.config.settings import Job
from fedscreen.errors import InputError
from fedscreen.report.compare import side_by_side
from fedscreen.report.jobs import sentences


def two_vendors():
    """One has the higher gain, and so leads unless its price decides."""
    better = valued()
    lesser = valued()
    model = lesser.gain.models[0]
    lesser.gain.models[0] = replace(model, gain=0.04, roc=[(x, y**1.02) for x, y in model.roc])
    return {"lesser": lesser, "better": better}


def at(**prices):
    terms = Job(approval=0.7, loss=1000, profit=200)
    return side_by_side(two_vendors(), {n: replace(terms, price=p) for n, p in prices.items()})


def order(record):
    return [vendor.name for vendor in record.vendors]


def test_vendors_are_ranked_only_if_they_were_measured_alike():
    first = stored("evaluate")
    second = stored("evaluate")
    second.gain.models[0].gain += 0.01

    def verdict():
        return sentences(fedscreen.compare({"a": Result(first), "b": Result(second)}).record)

    assert verdict()[0].startswith("b shows the highest gain in held-out AUC (+0.055")
    assert verdict()[1] == "The lead of b could be chance, as its interval overlaps that of: a."
    second.gain.baseline.roc.pop()
    assert verdict()[1] == "The baseline differs between b and: a."
    second.holdout.fingerprint = "other"
    assert verdict()[0].startswith("Warning") and "held-out rows or labels differ" in verdict()[1]


def test_a_result_of_0_2_is_not_ranked_against_a_later_one():
    later = frozen("evaluate")
    earlier = replace(later, gain=replace(later.gain, match=None))
    verdict = sentences(side_by_side({"new": later, "old": earlier}))
    assert verdict[0].startswith("Warning")
    assert "the release differs between new and: old" in verdict[1]


def test_prices_decide_the_order():
    assert order(at(better=1, lesser=1)) == ["better", "lesser"]
    dear = at(better=15, lesser=1)
    assert order(dear) == ["lesser", "better"]
    assert sentences(dear)[0].startswith(
        "Of 2 vendors, lesser ranks first by value. Buy lesser's strong at 1 a hit"
    )
    free = at(better=0, lesser=1).vendors[0].value
    table = Result(dear).tables["value"].to_dict()
    assert table["per_applicant"][1] == pytest.approx(
        free.per_applicant - 15 * 892 / 1048, abs=1e-3
    )
    assert "lesser" in page_of(dear, "zh").texts and workbook_of(dear, "zh")


def test_what_clouds_a_vendors_own_report_clouds_the_comparison():
    results = two_vendors()
    results["better"].features[-1].marks = ["possible-leak"]
    results["lesser"].match.rate_fall = 0.0
    assert sentences(side_by_side(results))[0].endswith(
        "before the outcome: strong (better). But the match rate fell by half or more at: lesser."
    )


def test_a_vendor_with_no_price_is_not_taken_to_be_free():
    with pytest.raises(InputError, match="'lesser' has no price"):
        at(better=15, lesser=None)
    assert "would break even at" in sentences(at(better=None, lesser=None))[0]


def test_values_on_different_terms_are_not_ranked():
    results = two_vendors()
    for record, loss in zip(results.values(), (9000, 1000), strict=True):
        record.settings["job"] |= {"approval": 0.7, "loss": loss, "profit": 200}
    both = side_by_side(results)
    assert order(both) == ["better", "lesser"]
    assert any(text.startswith("They are in order of gain") for text in page_of(both).texts)


def test_a_vendor_whose_gain_was_not_measured_comes_last():
    record = valued(price=500, loss=1000, profit=200)
    unmeasured = replace(record, gain=replace(record.gain, models=[]))
    both = side_by_side({"none": unmeasured, "dear": record})
    assert order(both) == ["dear", "none"] and "Do not buy dear's" in sentences(both)[0]
    assert "The highest gain could be chance." in page_of(side_by_side({"none": unmeasured})).texts
