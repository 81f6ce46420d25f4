"""The `screen` job: the same people, different columns. Which features are worth keeping?"""

from collections.abc import Callable

from fedscreen.features import verdicts
from fedscreen.features.sample import Grouping
from fedscreen.jobs.context import Ledger, OwnSide, Secrets
from fedscreen.jobs.messages import InitiatorScreen
from fedscreen.jobs.steps import alone, collinearity, opening, terms
from fedscreen.jobs.steps.opening import Answering, Opened
from fedscreen.mpc.session import Session
from fedscreen.results.records import Screening
from fedscreen.stats import selection
from fedscreen.stats.selection import VifRules
from fedscreen.tables.dates import Periods


def prepare(side: OwnSide, periods: Periods | None) -> Grouping:
    """What the initiator can do and check before it connects."""
    grouping = terms.grouping(side, periods)
    terms.check(side, grouping)
    return grouping


def initiate(
    session: Session,
    side: OwnSide,
    grouping: Grouping,
    ledger: Ledger,
    hold_to: Callable[[str], None],
) -> Screening:
    def measure(job: Opened) -> Screening:
        # Look at each feature alone, with its bins counted by group for IV and PSI.
        looking, rules = alone.Initiator(job, job.side), job.rules
        features = looking.describe()
        if job.request.bins:
            ledger.disclose(*job.plan.by_counting)
            features = looking.count(features)
        failed = selection.judge_alone(features, rules).keys()
        passed = frozenset(range(len(features)) - failed if job.is_measurable else ())

        # Look at the remaining features together.
        ledger.disclose(*job.plan.by_vif)
        order, has_label = selection.precedence(features), job.request.has_label
        together = VifRules(
            rules.max_vif, rules.max_correlation, rules.keep, passed, order, has_label
        )
        found, unassessed = collinearity.initiate(
            session, looking.columns(features), features, together
        )
        return verdicts.screening(features, rules, found, unassessed, job.matched.labelled.count)

    agreed = opening.agree(session, side, grouping, ledger, hold_to)
    return opening.initiate(session, agreed, ledger, measure)


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger, secrets: Secrets
) -> list[str] | None:
    def measure(job: Answering) -> None:
        looking = alone.Participant(session, side, request, job)
        if request.bins:
            ledger.disclose(*job.plan.by_counting)
            looking.count(job.plan.names_bins)
        ledger.disclose(*job.plan.by_vif)
        collinearity.participate(session, looking.columns())

    return opening.participate(session, side, request, ledger, secrets, measure)
