"""The lender's own model, as a validator asks for it: how well it ranks, and each coefficient."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import asdict

from fedscreen.report.contents import BADS, COVERAGE, NAME, PSI, ROWS
from fedscreen.report.gains import AUC, GINI, IVS, KS, gini
from fedscreen.report.table import Row, Table, field
from fedscreen.report.words import Phrase, Word, Words, say
from fedscreen.results.gain import Term, TermKind
from fedscreen.results.records import Evaluation

TERMS: dict[TermKind, str] = {
    "constant": "intercept",
    "woe": "WOE",
    "rank": "log-odds of its rank",
    "bend": "bend at {at:g}",
    "blank": "is blank",
    "value": "equals {at:.15g}",
}
WRONG_SIGN = Word("sign opposite to its WOE")
_TERM_FIELDS = [
    NAME,
    field("term", "Term"),
    field("coefficient", "Coefficient", "3"),
    field("error", "Standard error", "3"),
    field("bin_count", "Bins", "count"),
    COVERAGE,
    *IVS,
    PSI,
    field("marks", "Notes"),
]


def performance(record: Evaluation) -> Table:
    gain = record.gain
    rows: list[Row] = []
    if gain.training_auc is not None:
        bins = next((f.bins for f in record.features if f.party == "initiator" and f.bins), [])
        training = {"sample": Word("Training"), "auc": gain.training_auc}
        counts = {"rows": sum(b.rows for b in bins), "bads": sum(b.bads or 0 for b in bins)}
        rows.append(training | counts if bins else training)
    rows.append(asdict(record.holdout) | asdict(gain.baseline) | {"sample": Word("Held out")})
    fields = [field("sample", "Sample"), ROWS, BADS, AUC, GINI, KS]
    with_gini = (row | {"gini": gini(row["auc"])} for row in rows)
    return Table.of("How your model ranks", fields, with_gini)


def terms(record: Evaluation, feature_rows: Sequence[Row]) -> Table:
    """A feature has no term if it has one bin, or if an earlier release stored the result."""
    by_feature: dict[str | None, list[Term]] = defaultdict(list)
    for term in record.gain.terms:
        by_feature[term.feature].append(term)
    rows = [_term_row(term) for term in by_feature[None]]
    own = (row for row in feature_rows if row["party"] == "initiator")
    for row in sorted(own, key=lambda row: -(row["iv"] or 0)):
        rows += _feature_rows(row, by_feature[row["name"]])
    return Table.of("Your model", _TERM_FIELDS, rows)


def _feature_rows(feature: Row, its_terms: Sequence[Term]) -> Iterator[Row]:
    """Its own figures stand beside its first term."""
    first = feature | {"bin_count": sum(bin_.rows > 0 for bin_ in feature["bins"] or ())}
    if any(term.kind == "woe" and term.coefficient < 0 for term in its_terms):
        first["marks"] = Words.of(feature["marks"], WRONG_SIGN)
    yield first | _term_row(its_terms[0]) if its_terms else first
    yield from map(_term_row, its_terms[1:])


def _term_row(term: Term) -> Row:
    meaning = Phrase(partial(say, TERMS[term.kind], at=term.at))
    return asdict(term) | {"name": term.feature, "term": meaning}
