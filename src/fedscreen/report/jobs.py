"""Which report goes with which result."""

from fedscreen.config.settings import Language
from fedscreen.report.contents import Report
from fedscreen.results.records import (
    Comparison,
    Evaluation,
    Finished,
    Overview,
    Screening,
    Stability,
)


def report_of(record: Finished, lang: Language = "en") -> Report:
    # These load numpy, which must wait until the command has set its threads and started a peer.
    from fedscreen.report import compare, evaluate, overview, screen, stability

    reports: dict[type, type[Report]] = {
        Screening: screen.ScreeningReport,
        Evaluation: evaluate.EvaluationReport,
        Stability: stability.StabilityReport,
        Comparison: compare.ComparisonReport,
        Overview: overview.OverviewReport,
    }
    return reports[type(record)](record, lang)


def sentences(record: Finished, lang: Language = "en") -> list[str]:
    """A result's verdict, the headline first."""
    return report_of(record, lang).sentences
