"""What each job's report says."""

import ast
import re
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from reports import frozen, page_of, stored, workbook_of

import fedscreen
from fedscreen import Result
from fedscreen.errors import POOLING_ONLY
from fedscreen.privacy.disclosure import LEARNT
from fedscreen.report import evaluate, own_model, screen, stability, words
from fedscreen.report.jobs import sentences
from fedscreen.report.table import Table, field
from fedscreen.results.drift import Drift
from fedscreen.results.features import UNASSESSED, Bin, Feature
from fedscreen.results.notes import NOTES, note

REPORT = Path(fedscreen.__file__).with_name("report")


@pytest.mark.parametrize(
    ("fields", "record"),
    [(screen.FEATURE_FIELDS, Feature), (screen.BIN_FIELDS, Bin), (stability.FEATURE_FIELDS, Drift)],
)
def test_every_column_is_an_attribute_of_its_record(fields, record):
    assert {column.key for column in fields} <= set(record.__struct_fields__)


@pytest.mark.parametrize(
    ("error", "shown"), [(None, "0.123"), (0.0001, "0.123"), (0.02, "0.12"), (3, "0.1")]
)
def test_a_noisy_figure_is_shown_down_to_the_digit_that_noise_moves(error, shown):
    table = Table.of("Bins", [field("iv", "IV", "3")], [{"iv": 0.12345, "iv_error": error}])
    assert (table.texts(), table.to_dict()) == ([[shown]], {"iv": [0.12345]})


def test_a_rounded_vif_is_shown_with_its_own_digits():
    record = frozen("screen-raw")
    record.vif_ceiling = 30
    over = {"vif_local": 1.0, "vif": 30.0, "vif_digits": 2, "marks": ["vif-over"]}
    record.features[0] = replace(record.features[0], **over)
    table = Result(record).features.select("vif_local", "vif")
    assert table.texts()[0] == ["1.0", "> 30"] and table.to_dict()["vif"][0] == 30
    sheet = workbook_of(record)["Selection"]
    assert [cell.number_format for cell in sheet[2] if cell.value == 30] == ['"> "#,##0']
    assert "> 30" in page_of(record).texts


@pytest.mark.parametrize(
    ("name", "warns"), [("screen-open", True), ("screen-regression", True), ("screen-woe", False)]
)
def test_the_verdict_says_when_a_method_gives_rows_away(name, warns):
    assert (POOLING_ONLY in sentences(frozen(name))) == warns


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({}, "With 1 of the vendor's 1 features (strong), held-out AUC rises from 0.630 to 0.675"),
        ({"low": 0.0004}, "No gain was shown: with 1 of the vendor's 1 features"),
        ({"features": []}, "Knowing only who matched raises held-out AUC from 0.630 to 0.675"),
        ({"features": [], "low": -0.01}, "No gain was shown: none of the vendor's 1"),
        (None, "The gain was not measured"),
    ],
)
def test_the_headline_of_an_evaluation(change, start):
    record = stored("evaluate")
    record.gain.models = [] if change is None else [replace(record.gain.models[0], **change)]
    assert sentences(record)[0].startswith(start)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (2_999, "Each VIF has one digit: among only 2,999 rows"),
        (3_000, "VIF to one digit, as it rests on a few people"),
    ],
)
def test_a_vif_of_one_digit_says_why(rows, said):
    record = replace(frozen("screen-woe"), matched_rows=rows)
    for feature in record.features:
        feature.vif_digits = 2
    assert "one digit" not in " ".join(page_of(record).texts)
    record.features[0].vif_digits = 1
    (reason,) = (text for text in page_of(record).texts if "one digit" in text)
    assert reason.startswith(said)


def test_the_headline_of_stability_puts_a_broken_feed_first():
    record = stored("stability")
    assert sentences(record)[0] == "2025: None of 2 features shifted."
    record.features[0].period_bands = {"2025": "shifted"}
    record.features[1].period_bands = {}
    record.feed_alarms = ["undated"]
    assert sentences(record)[0] == (
        "Alarm: many rows are undated. 2025: 1 of 2 features shifted: income. "
        "Vanished, or not comparable: housing."
    )


def test_the_settings_that_a_job_ignored_are_not_listed():
    record = stored("sealed")
    record.settings = {"job": {"max_vif": 5.0, "min_iv": 0.02, "period": "month", "lang": "en"}}
    listed = dict(Result(record).tables["settings"].rows)
    assert listed.keys() & record.settings["job"].keys() == {"max_vif"}
    assert listed["Input SHA-256"] == record.input.sha256


def test_the_partners_name_the_rehearsal_mark_and_the_notes_in_chinese():
    record = replace(frozen("screen-woe"), peer_name="Acme", is_rehearsal=True)
    notes = [note("empty-rows-skipped", count=2)]
    record.input = replace(stored("sealed").input, coded_notes=notes)
    assert "Empty rows skipped: 2." in page_of(record).texts
    texts = " ".join(page_of(record, "zh").texts)
    assert "Acme" in texts and "演练" in texts
    assert "参与方" not in texts and "Empty rows" not in texts
    assert "of Acme's" in repr(Result(record))


def phrases_in(source):
    """The constants that are said, that name a table or a column, or that are called `text`."""
    positions = {
        "say": 0,
        "add_sheet": 0,
        "segment_table": 0,
        "Word": 0,
        "Table": 0,
        "of": 0,
        "field": 1,
    }
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func).rpartition(".")[2]
            if function in positions and node.args:
                yield node.args[positions[function]]
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "text":
            yield node.value


def test_every_phrase_has_its_chinese():
    chinese = tomllib.loads((REPORT / "zh.toml").read_text("utf-8"))
    phrases = {*UNASSESSED.values(), *NOTES.values(), *own_model.TERMS.values()}
    phrases |= {*evaluate.METHOD, *evaluate.EARLIER_METHOD, *words._ENGLISH.values()}
    phrases |= {text for told in LEARNT.values() for text in (told.initiator, told.participant)}
    for path in REPORT.glob("templates/*"):
        phrases |= set(re.findall(r'\bt\("(.*?)"', path.read_text("utf-8")))
    for path in set(REPORT.glob("*.py")) - {REPORT / "audit.py", REPORT / "terminal.py"}:
        nodes = phrases_in(path.read_text("utf-8"))
        phrases |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert len(phrases) > 200 and phrases - chinese.keys() == set()
    for english, translated in chinese.items():
        assert sorted(re.findall("{.*?}", english)) == sorted(re.findall("{.*?}", translated))
