"""report.html: one file, with no script and nothing to fetch."""

import heapq
import re
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import jinja2
from msgspec.structs import replace

from fedscreen.report import charts, contents, drifts, gains, verdict
from fedscreen.report.table import Table, field, noisy, show
from fedscreen.report.words import Voice, printable, say
from fedscreen.results.records import UNASSESSED, Correlations, Finished
from fedscreen.stats.divergence import band

_STRONGEST_PAIRS = 15


def render(record: Finished, voice: Voice) -> str:
    fields = contents.bin_fields(record)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fedscreen.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "show": partial(show, voice=voice),
        "printable": printable,
        "noisy": noisy,
        "brief": _brief,
    }
    environment.globals |= {
        "t": partial(say, voice=voice),
        "lang": voice.lang,
        "voice": voice,
        "charts": charts,
        "band": band,
        "zip": zip,
        "unassessed": UNASSESSED,
        "shown_vif": contents.shown_vif,
        "bin_table": lambda feature, bins: Table(
            "Bins", fields, contents.bin_rows(replace(feature, bins=bins), fields)
        ),
        "shown_psi": contents.shown_psi,
        "drifts": drifts,
        "drift_table": contents.drift_table,
        "leading": gains.leading,
        "worst_first": _worst_first,
        "strongest_pairs": _strongest_pairs,
    }
    template = environment.get_template(f"{record.__struct_config__.tag}.html")
    return template.render(
        record=record, tables=contents.of(record), verdict=verdict.sentences(record, voice.lang)
    )


def _brief(label: str) -> str:
    """A bin's label with long decimals cut short, for a chart's axis."""
    return re.sub(r"(\.0*\d{4})\d+", r"\1", label)


def _worst_first(table: Table) -> list[Sequence[Any]]:
    return sorted(table.rows, key=lambda row: -max(v for v in row if isinstance(v, float)))


def _strongest_pairs(found: Correlations) -> Table:
    pairs = combinations(range(len(found.names)), 2)
    strongest = heapq.nlargest(
        _STRONGEST_PAIRS, pairs, key=lambda at: abs(found.matrix[at[0]][at[1]])
    )
    fields = [contents.NAME, field("other", "Correlated with"), field("r", "Correlation", "3")]
    return Table(
        "Correlations",
        fields,
        [(found.names[i], found.names[j], found.matrix[i][j]) for i, j in strongest],
    )
