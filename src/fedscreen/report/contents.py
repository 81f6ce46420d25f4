"""Every table of a result."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fedscreen.errors import GIVES_ROWS_AWAY
from fedscreen.privacy.disclosure import LEARNT
from fedscreen.report import comparison, drifts, gains
from fedscreen.report.table import Field, Rounded, Style, Table, field, noisy
from fedscreen.report.words import Notes, Phrase, Word, Words
from fedscreen.results.records import (
    OMISSIONS,
    UNANSWERED,
    UNASSESSED,
    Bin,
    Comparison,
    Drift,
    Evaluation,
    Feature,
    Finished,
    Match,
    Screening,
    Stability,
)

NAME, PARTY = field("name", "Feature"), field("party", "Party")
_FEATURE_FIELDS = [
    NAME,
    PARTY,
    field("kind", "Type"),
    field("kept", "Kept"),
    field("reason", "Reason"),
    field("value", "Value", "3"),
    field("limit", "Limit", "3"),
    field("correlated_with", "Correlated with"),
    field("coverage", "Coverage", "percent"),
    field("iv", "IV", "3"),
    field("iv_noise", "IV of noise", "3"),
    field("ks", "Binned KS", "3"),
    field("auc", "Binned AUC", "3"),
    field("lift", "Binned lift", "2"),
    field("psi", "PSI", "3"),
    field("vif_local", "Local VIF", "3"),
    field("vif", "Joint VIF", "3"),
    field("vif_final", "Final VIF", "3"),
    field("not_assessed", "VIF not assessed"),
    field("marks", "Notes"),
    field("vif_digits", "VIF digits", "count"),
    field("collinear_with", "Collinear with"),
    field("noise_p", "p-value of no relation", "4"),
]
_EVALUATED_FIELDS = [
    *(column for column in _FEATURE_FIELDS[:10] if column.key != "correlated_with"),
    field("iv_holdout", "Held-out IV", "3"),
    *(
        column
        for column in _FEATURE_FIELDS[10:]
        if column.key in ("iv_noise", "ks", "auc", "lift", "psi", "marks", "noise_p")
    ),
]
_DRIFT_FIELDS = [
    NAME,
    field("kind", "Type"),
    field("psi", "PSI", "4"),
    field("band", "Verdict"),
    field("reason", "Reason"),
    field("marks", "Notes"),
]
BIN_FIELDS = [
    field("label", "Bin"),
    field("rows", "Rows", "count"),
    field("bads", "Bad", "count"),
    field("goods", "Good", "count"),
    field("bad_rate", "Bad rate", "percent"),
    field("woe", "WOE", "4"),
    field("iv", "IV", "4"),
    field("lift", "Lift", "2"),
]
_HELD_OUT_FIELDS = [
    field("bads_holdout", "Held-out bad", "count"),
    field("goods_holdout", "Held-out good", "count"),
]
_SIDE_FIELDS = [
    BIN_FIELDS[0],
    field("expected", "Expected", "whole percent"),
    field("actual", "Actual", "whole percent"),
    field("psi_part", "Part of PSI", "3"),
]
_SENTENCES: dict[Any, str] = {**UNASSESSED, **UNANSWERED}
_OUR_WORDS = {"party", "kind", "reason", "not_assessed", "band"}


def of(record: Finished) -> dict[str, Table]:
    """By name; a table with nothing to show is left out, but for the features and steps."""
    if isinstance(record, Comparison):
        return comparison.tables(record)
    tables = gains.tables(record) if isinstance(record, Evaluation) else {}
    tables |= _screening(record) if isinstance(record, Screening) else _stability(record)
    left_out = [(c.name, Word(c.party), Word(OMISSIONS[c.reason])) for c in record.left_out]
    is_from_before_noise = not (record.noise or GIVES_ROWS_AWAY.intersection(record.learnt))
    learnt = [
        (name, Word(LEARNT[name].initiator), Word(LEARNT[name].participant))
        for name in [*record.learnt, *["counts-0.2"] * is_from_before_noise]
        if name in LEARNT
    ]
    tables |= {
        "left_out": Table(
            "Left out", [field("name", "Column"), PARTY, field("reason", "Reason")], left_out
        ),
        "disclosure": Table(
            "What each side learnt",
            [
                field("output", "Output"),
                field("initiator", "The initiator learnt"),
                field("participant", "The participant learnt"),
            ],
            learnt,
        ),
        "settings": Table(
            "Settings and input",
            [field("setting", "Setting"), field("value", "Value")],
            _settings(record),
        ),
    }
    return {
        name: table for name, table in tables.items() if table.rows or name in ("features", "steps")
    }


def bin_fields(record: Finished) -> list[Field]:
    return BIN_FIELDS + _HELD_OUT_FIELDS * isinstance(record, Evaluation)


def bin_rows(feature: Feature | Drift, fields: Sequence[Field] = BIN_FIELDS) -> list[list[Any]]:
    rows = []
    for cell in feature.bins or ():
        errors = _bin_errors(feature, cell) if isinstance(feature, Feature) else {}
        row = [noisy(getattr(cell, f.key), errors.get(f.key), f.style) for f in fields]
        rows.append([Word(cell.kind) if cell.kind in ("missing", "other") else row[0], *row[1:]])
    return rows


def _bin_errors(feature: Feature, cell: Bin) -> dict[str, float]:
    parts = ((feature.fine_bins or [])[place].noisy for place in cell.fine or ())
    deviation = sum(part.variances[0] for part in parts if part) ** 0.5
    relative = deviation / max(min(cell.bads or 0, cell.goods or 0), 1)
    return {"woe": relative, "lift": relative * (cell.lift or 0), "iv": feature.iv_error or 0}


def drift_table(record: Stability, drift: Drift) -> Table:
    """In the latest period, less the bins that are empty on both sides."""
    cells = zip(bin_rows(drift), drift.bins, drift.shares(record.latest_period) or (), strict=True)
    rows = [
        (row[0], cell.expected, share, cell.psi_part)
        for row, cell, share in cells
        if cell.expected or share
    ]
    return Table("Bins", _SIDE_FIELDS, rows)


def shown_psi(record: Stability, drift: Drift) -> Any:
    """Of the latest period."""
    errors = drift.period_errors or {}
    return noisy(record.latest_psi(drift), errors.get(record.latest_period or "", drift.psi_error))


def shown_vif(record: Screening, feature: Feature, vif: float | None) -> float | None:
    """One of a feature's VIFs, to be shown with no more digits than it has."""
    if vif is None or feature.vif_digits is None:
        return vif
    is_over = "vif-over" in feature.marks and vif == record.vif_ceiling
    return Rounded(vif, feature.vif_digits, is_over)


def _feature_cells(record: Screening, feature: Feature) -> list[Any]:
    vifs = {"vif", "vif_local", "vif_final", *(["value"] if feature.reason == "vif" else [])}
    return [
        shown_vif(record, feature, cell) if column.key in vifs else cell
        for column, cell in zip(_FEATURE_FIELDS, _cells(feature, _FEATURE_FIELDS), strict=True)
    ]


def _screening(record: Screening) -> dict[str, Table]:
    features = record.features
    by_name = {(f.name, f.party): f for f in features}
    dropped = [(step, by_name[step.name, step.party]) for step in record.steps]
    steps = [
        (n, f.name, Word(f.party), shown_vif(record, f, s.vif), f.collinear_with, s.instead_of)
        for n, (s, f) in enumerate(dropped, 1)
    ]
    bins = [
        (f.name, Word(f.party), *row) for f in features for row in bin_rows(f, bin_fields(record))
    ]
    losses = [
        (fit, number, loss)
        for fit, history in enumerate(record.loss_history or (), 1)
        for number, loss in enumerate(history, 1)
    ]
    tables = {
        "features": Table(
            "Selection", _FEATURE_FIELDS, [_feature_cells(record, f) for f in features]
        ),
        "steps": Table(
            "VIF steps",
            [
                field("step", "Step", "count"),
                NAME,
                PARTY,
                field("vif", "VIF", "3"),
                field("collinear_with", "Collinear with"),
                field("instead_of", "In place of the stronger"),
            ],
            steps,
        ),
        "match": _match(record.match),
        "bins": Table("Bins", [NAME, PARTY, *bin_fields(record)], bins),
        "psi_by_period": _by_period("PSI by period", features, lambda f: f.periods, "3"),
        "iv_by_period": _by_period("IV by period", features, lambda f: f.iv_by_period, "3"),
        "filled_by_period": _by_period(
            "Own rows with a value", features, lambda f: f.filled_by_period, "percent"
        ),
        "coverage_by_period": _by_period(
            "Coverage by period", features, lambda f: f.coverage_by_period, "percent"
        ),
        "loss": Table(
            "Training loss",
            [
                field("fit", "Fit", "count"),
                field("round", "Round", "count"),
                field("loss", "Loss", "4"),
            ],
            losses,
        ),
    }
    if found := record.correlations:
        own = {
            name
            for name, party in zip(found.names, found.parties, strict=True)
            if party == "initiator"
        } | {"name", "party"}
        names = [
            f"{party}:{name}"
            if name in ("name", "party") or (party == "participant" and name in own)
            else name
            for name, party in zip(found.names, found.parties, strict=True)
        ]
        rows = [
            (name, Word(party), *row)
            for name, party, row in zip(found.names, found.parties, found.matrix, strict=True)
        ]
        tables["correlations"] = Table(
            "Correlations", [NAME, PARTY, *(Field(n, n, "2") for n in names)], rows
        )
    if isinstance(record, Evaluation):
        tables["features"] = Table(
            "Selection", _EVALUATED_FIELDS, [_cells(f, _EVALUATED_FIELDS) for f in features]
        )
        del tables["steps"]
    return tables


def _stability(record: Stability) -> dict[str, Table]:
    bins = [(drift.name, *row[:2]) for drift in record.features for row in bin_rows(drift)]
    periods = [(period, period in record.small_periods) for period in record.periods]
    both = [
        (d.name, *row)
        for d in record.features
        if d.is_explained
        for row in drift_table(record, d).rows
    ]
    causes = [
        (d.name, shown_psi(record, d), Phrase(partial(drifts.cause, d.cause)))
        for d in record.features
        if d.cause
    ]
    return {
        "causes": Table(
            "Causes", [NAME, field("psi", "PSI", "4"), field("cause", "Likely cause")], causes
        ),
        "drift_bins": Table("Both sides by bin", [NAME, *_SIDE_FIELDS], both),
        "features": Table(
            "Stability", _DRIFT_FIELDS, [_cells(d, _DRIFT_FIELDS) for d in record.features]
        ),
        "psi_by_period": _by_period("PSI by period", record.features, lambda d: d.periods, "3"),
        "periods": Table(
            "Periods", [field("period", "Period"), field("small", "Small sample")], periods
        ),
        "bins": Table("Bins", [NAME, *BIN_FIELDS[:2]], bins),
    }


def _cells(item: Feature | Drift | Bin, fields: Sequence[Field]) -> list[Any]:
    def cell(key: str) -> Any:
        value = getattr(item, key)
        if code := getattr(item, f"{key}_code", None):
            return Word(_SENTENCES[code])
        if key == "marks":
            return Words(Words.SEPARATOR.join(value))
        return Word(value) if key in _OUR_WORDS and value else value

    return [noisy(cell(column.key), _error(item, column.key), column.style) for column in fields]


def _error(item: Feature | Drift | Bin, key: str) -> float | None:
    """About the deviation that noise gives one of its figures."""
    if isinstance(item, Feature):
        key = item.reason or "" if key == "value" else key
        key = "iv" if key in ("iv_holdout", "ks", "auc") else key
    return getattr(item, f"{key}_error", None)


def _by_period(
    title: str,
    features: Sequence[Any],
    series: Callable[[Any], dict[str, float] | None],
    style: Style,
) -> Table:
    known = [(feature, values) for feature in features if (values := series(feature))]
    heads = [NAME, PARTY] if known and isinstance(known[0][0], Feature) else [NAME]
    periods = sorted({period for _, values in known for period in values})

    def cell(feature: Any, period: str, value: float | None) -> Any:
        errors = getattr(feature, "period_errors", None) or {}
        return noisy(value, errors.get(period, feature.psi_error), style)

    rows = [[*_cells(f, heads), *(cell(f, p, some.get(p)) for p in periods)] for f, some in known]
    return Table(title, [*heads, *(Field(period, period, style) for period in periods)], rows)


def _match(match: Match | None) -> Table:
    fields = [
        field("group", "Group"),
        field("rows", "Rows", "count"),
        field("matched", "Matched", "count"),
        field("rate", "Match rate", "percent"),
    ]
    groups = []
    if match:
        by_label = [(Word(name), rate) for name, rate in (match.by_label or {}).items()]
        groups = [(Word("all"), match.overall), *by_label, *(match.by_period or {}).items()]
    return Table("Match rate", fields, [(name, g.rows, g.matched, g.rate) for name, g in groups])


def _settings(record: Finished) -> list[tuple[str, str]]:
    rows: list[tuple[str, object]] = []
    if record.input:
        rows += [
            (Word("Input"), record.input.name),
            (Word("Input SHA-256"), record.input.sha256),
            (Word("Rows"), f"{record.input.rows:,}"),
            (Word("Rows with a blank ID"), record.input.blank_ids),
            (Word("Rows with a blank label"), record.input.blank_labels),
            (Word("Rows with a repeated ID"), record.input.repeated_ids),
            (Word("How it was read"), Notes(Notes.SEPARATOR.join(record.input.notes))),
        ]
    rows += [
        (Word("Finished"), record.finished),
        (Word("Job ID"), record.job_id),
        (Word("Version"), record.version),
        (Word("The other side's fingerprint"), record.peer_fingerprint),
        (Word("Bytes sent and received"), f"{record.traffic.sent:,} / {record.traffic.received:,}"),
    ]
    given = {key: value for section in record.settings.values() for key, value in section.items()}
    idle = {
        "path",
        "lang",
        "allow",
        "finest_period",
        "max_ids",
        "allow_repeat",
        "max_bins",
        "noise",
    }
    idle |= {
        key
        for key, default in (
            ("short_rows", "refuse"),
            ("last_row", "check"),
            ("duplicates", "refuse"),
        )
        if given.get(key) == default
    }
    idle |= set() if given.get("label") else {"bad", "min_iv", "binning"}
    idle |= (
        set()
        if isinstance(record, Evaluation)
        else {"score", "sizes", "holdout", "holdout_from", "holdout_where"}
    )
    idle |= {"good_weight"} if given.get("good_weight") == 1 else set()
    idle |= set() if given.get("time") else {"period", "max_psi", "baseline"}
    idle |= {"baseline"} if isinstance(record, Screening) else {"method", "max_vif", "max_psi"}
    rows += [
        (key, ", ".join(map(str, value)) if isinstance(value, list | tuple) else value)
        for key, value in given.items()
        if key not in idle
    ]
    return [
        (name, value if isinstance(value, str) else str(value)) for name, value in rows if value
    ]
