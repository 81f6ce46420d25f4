"""What the report of `evaluate` tells a committee and a validator."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from gain import BY_PART, Pooled, people
from msgspec.structs import asdict, replace
from parties import evaluate
from reports import HOSTILE, frozen, page_of, stored, valued, workbook_of

from fedscreen import Result
from fedscreen.report import terminal
from fedscreen.report.jobs import report_of, sentences
from fedscreen.results.gain import Bundle, Rise, Segment


def segment(name, gain=None):
    found = Segment(name=name, column="file", level=name, rows=400, bads=50, matched=300)
    if gain is None:
        return found
    return replace(
        found, baseline_auc=0.6, auc=0.6 + gain, gain=gain, low=gain - 0.01, high=gain + 0.01
    )


def bundle(record, name, **changes):
    model = asdict(record.gain.models[0]) | changes
    return Bundle(**model, name=name, offered=["strong", "weak"], defined_by="initiator")


def test_there_is_one_list_of_what_to_buy_even_where_release_0_2_kept_more(tmp_path):
    record = stored("evaluate")
    first = record.features[-1]
    late = replace(first, name="late", entry=replace(first.entry, rank=2, chi2=5))
    record.features.append(late)
    record.gain.models.append(replace(record.gain.models[0], features=["strong", "late"]))
    result = Result(record)
    assert result.selected_by_party["participant"] == ["strong"]
    assert sentences(record)[0].startswith("With 1 of the vendor's 2 features (strong),")
    assert result.tables["shortlist"].to_dict()["name"] == ["strong"]
    assert result.features.select("name", "kept", "reason").texts()[1:] == [
        ["strong", "yes", ""],
        ["late", "no", "adds little to the shortlist"],
    ]
    result.save(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["features"][-1]["kept"]


def test_gini_stands_beside_every_auc():
    record = stored("evaluate")
    record.gain.bundles = [bundle(record, "basic")]
    record.gain.segments = [segment("thin", 0.05)]
    assert sentences(record)[0].endswith("and Gini from 0.260 to 0.350.")
    for name in ("gain", "bundles", "segments", "own_performance"):
        found = Result(record).tables[name].to_dict()
        assert found["gini"] == pytest.approx([2 * auc - 1 for auc in found["auc"]])


@pytest.mark.parametrize(
    ("price", "start"),
    [
        (1, "Buy Acme's strong at 1 a hit: with 70% approved, that earns "),
        (20, "The case for Acme's strong at 20 a hit is not proven"),
        (500, "Do not buy Acme's strong at 500 a hit"),
        (None, "With 70% approved, Acme's strong would break even at "),
    ],
)
def test_the_headline_decides_only_what_the_interval_decides(price, start):
    record = valued(price=price, loss=1000, profit=200)
    record.peer_name = "Acme"
    headline, finding, *_ = sentences(record)
    assert headline.startswith(start) and f"{record.value.break_even_price:.2f} a hit" in headline
    assert finding.startswith("With 1 of Acme's 1 features (strong)")
    assert f"{record.value.break_even_price:.2f}" in sentences(record, "zh")[0]


def test_no_purchase_is_advised_without_a_gain_or_with_a_leak_unmentioned():
    record = valued(price=1, loss=1000, profit=200)
    record.gain.models[0].low = -0.01
    assert "is not proven" in sentences(record)[0]
    record.features[-1].marks = ["possible-leak"]
    assert sentences(record)[0].endswith("known before the outcome: strong.")


def test_a_purchase_that_rests_on_the_match_alone_says_so_in_the_headline():
    record = valued(price=1, loss=1000, profit=200)
    model = record.gain.models[0]
    record.gain.match = replace(model, features=[])
    model.beyond_match = Rise(0.02, 0.01, 0.03)
    assert "matched" not in sentences(record)[0]
    model.beyond_match = Rise(0.01, -0.01, 0.03)
    assert sentences(record)[0].endswith("which could be chance.")


def test_the_table_of_money_has_the_records_figures():
    record = valued(price=0.001, loss=1, profit=0.2)
    value = record.value
    table = Result(record).tables["value"]
    assert table.to_dict()["estimate"] == pytest.approx(
        [
            1000 * value.bads_avoided,
            1000 * value.extra_approvals,
            value.per_applicant,
            value.break_even_price,
        ]
    )
    assert table.texts()[2][2:] == [f"{value.low:.4f}", f"{value.high:.4f}"]
    assert len(Result(valued()).tables["value"]) == 2  # with an approval rate alone


@pytest.mark.parametrize(
    ("thin", "said"),
    [
        (0.08, "The gain is higher in thin (+0.080; 95%: 0.070 to 0.090) than in thick (+0.020"),
        (0.03, "The gain does not clearly differ between segments."),
    ],
)
def test_a_segment_is_said_to_gain_more_only_beyond_chance(thin, said):
    record = stored("evaluate")
    record.gain.segments = [segment("thick", 0.02), segment("thin", thin), segment("new")]
    assert any(sentence.startswith(said) for sentence in sentences(record))
    assert Result(record).tables["segments"].texts()[-1][-2:] == ["", "too few to measure"]


def test_the_luckiest_of_many_segments_is_not_said_to_gain_more():
    record = stored("evaluate")
    record.gain.segments = [segment("thick", 0.02), segment("thin", 0.041)]
    assert any("is higher in thin" in sentence for sentence in sentences(record))
    record.gain.segments += [segment(f"branch {number}", 0.03) for number in range(10)]
    assert "The gain does not clearly differ between segments." in sentences(record)


@pytest.mark.parametrize("noise", [0, 3])
def test_the_further_noise_on_a_bundle_is_told(noise):
    record = stored("evaluate")
    record.noise = noise
    record.gain.bundles = [bundle(record, "full")]
    assert any("carry more noise" in sentence for sentence in sentences(record)) == bool(noise)


def test_bundles_come_best_first():
    record = stored("evaluate")
    record.gain.bundles = [bundle(record, "basic", gain=0.01, low=-0.01), bundle(record, "full")]
    assert Result(record).tables["bundles"].to_dict()["name"] == ["full", "basic"]
    assert "Of the bundles, full adds most (+0.045; 95%: 0.022 to 0.068)." in sentences(record)
    record.gain.bundles.pop()
    assert "No bundle's features showed a gain." in sentences(record)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_names_of_a_vendor_a_bundle_and_a_segment_stay_text(lang, capsys):
    record = valued(price=1, loss=1000, profit=200)
    record.peer_name = "=<script>{price}\\1 the initiator\x1b"
    record.gain.bundles = [bundle(record, text) for text in HOSTILE]
    record.gain.periods = [segment(f"{text}.", 0.02) for text in HOSTILE]
    shown = {text.replace("\x1b", "\\x1b") + end for text in HOSTILE for end in ("", ".")}
    page = page_of(record, lang)
    assert shown <= set(page.texts) and not page.tags & {"script", "r"}
    assert "=<script>{price}\\1 the initiator\\x1b" in sentences(record, lang)[0]
    cells = [cell for sheet in workbook_of(record, lang) for row in sheet for cell in row]
    assert shown <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    terminal.show_report(report_of(record, lang))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and printed.endswith(f"\n{sentences(record, lang)[0]}\n")


def test_a_coefficient_against_its_woe_is_pointed_out():
    record = frozen("evaluate")
    record.gain.terms[1].coefficient = -0.2
    table = Result(record).tables["own_model"].select("name", "marks")
    assert [record.gain.terms[1].feature, "sign opposite to its WOE"] in table.texts()


@pytest.mark.thorough
@pytest.mark.parametrize("score", [None, "a"])
def test_the_own_models_coefficients_are_those_of_a_plain_regression(score):
    bank, vendor = people(5000)
    bank = bank.drop(columns="b") if score else bank
    result = Result(evaluate(bank, vendor, **BY_PART, score=score).result)
    pooled = Pooled(bank, vendor, score)
    label = pooled.label
    is_training = ~pooled.is_held
    x = pooled.own
    design = np.column_stack([np.ones(len(x)), x])
    found = result.tables["own_model"].to_dict()
    assert design @ found["coefficient"] == pytest.approx(pooled.odds, abs=1e-4)
    curvature = -sm.Logit(label[is_training], design[is_training]).hessian(found["coefficient"])
    penalty = np.diag(np.arange(design.shape[1]) > 0)
    assert found["error"] == pytest.approx(np.diag(np.linalg.inv(curvature + penalty)) ** 0.5, 1e-4)
    training, held = result.tables["own_performance"].to_dict()["rows"]
    assert (training, held) == (is_training.sum(), (~is_training).sum())
