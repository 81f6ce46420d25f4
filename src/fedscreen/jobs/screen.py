"""The `screen` job: the same people, different columns. Which features are worth keeping?"""

from fedscreen.jobs.steps import alone, collinearity, opening, terms, verdicts
from fedscreen.jobs.steps.context import Ledger, Memory, OwnSide
from fedscreen.jobs.steps.messages import InitiatorScreen
from fedscreen.jobs.steps.opening import Opened
from fedscreen.jobs.steps.sample import Grouping
from fedscreen.model.disclosure import ScreenDisclosure
from fedscreen.model.records import Screening
from fedscreen.mpc.session import Session
from fedscreen.protocols.lineup import Lineup
from fedscreen.stats import selection
from fedscreen.stats.selection import VifRules
from fedscreen.tables.dates import Periods


def prepare(side: OwnSide, periods: Periods | None) -> Grouping:
    """What the initiator can do and check before it connects."""
    grouping = terms.grouping(side, periods)
    terms.check(side, grouping)
    return grouping


def initiate(
    session: Session, side: OwnSide, grouping: Grouping, ledger: Ledger, memory: Memory
) -> Screening:
    def measure(job: Opened) -> Screening:
        # Look at each feature alone, with its bins counted by group for IV and PSI.
        looking, rules = alone.Initiator(job, job.side), job.rules
        features = looking.describe()
        if job.request.bins:
            ledger.disclose(*job.plan.by_counting)
            features = looking.count(features)
        failed = selection.judge_alone(features, rules).keys()
        passed = frozenset(() if job.is_pretence else range(len(features)) - failed)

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

    agreed = opening.agree(session, side, grouping, ledger)
    return opening.initiate(session, agreed, ledger, memory, measure)


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger
) -> list[str] | None:
    def measure(lineup: Lineup, plan: ScreenDisclosure) -> None:
        looking = alone.Participant(session, side, request, lineup)
        if request.bins:
            ledger.disclose(*plan.by_counting)
            looking.count(plan.names_bins)
        ledger.disclose(*plan.by_vif)
        collinearity.participate(session, looking.columns())

    return opening.participate(session, side, request, ledger, measure)
