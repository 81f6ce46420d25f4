"""Which report goes with which result."""

from fedscreen.config.settings import Language
from fedscreen.report.compare import ComparisonReport
from fedscreen.report.contents import Report
from fedscreen.report.evaluate import EvaluationReport
from fedscreen.report.overview import OverviewReport
from fedscreen.report.screen import ScreeningReport
from fedscreen.report.stability import StabilityReport
from fedscreen.results.records import (
    Comparison,
    Evaluation,
    Finished,
    Overview,
    Screening,
    Stability,
)

_REPORTS: dict[type, type[Report]] = {
    Screening: ScreeningReport,
    Evaluation: EvaluationReport,
    Stability: StabilityReport,
    Comparison: ComparisonReport,
    Overview: OverviewReport,
}


def report_of(record: Finished, lang: Language = "en") -> Report:
    return _REPORTS[type(record)](record, lang)


def sentences(record: Finished, lang: Language = "en") -> list[str]:
    """A result's verdict, the headline first."""
    return report_of(record, lang).sentences
