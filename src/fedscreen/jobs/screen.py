"""The `screen` job: the same people, different columns. Which features are worth keeping?

Each feature is judged alone, by IV and PSI. Those that pass are then judged together, by VIF.
The numbered steps are the same in both roles.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from fedscreen.features import hidden_profile
from fedscreen.features.encoded import Woes
from fedscreen.features.feature_matrix import EncodedFeatures
from fedscreen.features.fine import Counted
from fedscreen.features.own_side import OwnSide
from fedscreen.features.profile import Profile, own_widths, profile
from fedscreen.features.sample import Grouping, Sample
from fedscreen.jobs import each_feature, estimate, handshake, matching, preflight
from fedscreen.jobs.context import Ledger, Secrets
from fedscreen.jobs.plan import InitiatorScreen, Variant
from fedscreen.mpc.private import owned
from fedscreen.mpc.session import Session
from fedscreen.protocols.hidden_raw.builder import OnHiddenMatch
from fedscreen.protocols.hidden_raw.strata import StratumCounts
from fedscreen.protocols.vif import entry, in_the_open, regression, sealed
from fedscreen.protocols.vif.builder import Builder
from fedscreen.protocols.vif.entry import Demand
from fedscreen.protocols.vif.on_known_match import OnKnownMatch
from fedscreen.protocols.vif.on_woe import OnWoe
from fedscreen.results.features import Feature
from fedscreen.results.records import Screening
from fedscreen.stats import selection
from fedscreen.stats.stepwise import VifRules
from fedscreen.tables.dates import Periods


def prepare(side: OwnSide, periods: Periods | None) -> Grouping:
    """What the initiator can do and check before it connects."""
    grouping = preflight.group(side, periods)
    preflight.check(side, grouping)
    return grouping


def initiate(
    session: Session,
    side: OwnSide,
    grouping: Grouping,
    ledger: Ledger,
    check_cover_spelling: Callable[[str], None],
) -> Screening:
    # 1. Agree on the job, and find the people in common.
    job = handshake.propose(session, side, grouping, ledger, check_cover_spelling)
    plan = job.plan
    side = job.side
    handshake.start(session, plan, ledger)
    common = matching.initiate(session, side, plan, job.grouping)
    rows = common.sample.training

    # 2. Read each of our features once. If no bins are counted, learn their features' coverage.
    preparation = each_feature.own_preparation(session, plan, common.sample)
    profiles = side.profile_each(session.workers, profile, preparation)
    strata = None
    if plan.variant is Variant.SEALED_HIDDEN_RAW:
        are_text = [kind == "text" for _, kind in plan.offer.features]
        strata = StratumCounts(
            session, rows, deviation=plan.offer.noise, rows=rows.count, texts=are_text, ours=None
        )
    own = each_feature.own(side, profiles)
    theirs = each_feature.receive_offered(session, plan, strata)

    # 3. With a label or periods, count the rows in each bin and group, for IV and PSI.
    woes = None
    if plan.request.bins:
        ledger.disclose(*plan.disclosure.by_counting)
        own_counts = each_feature.count_own(
            session, common.sample, [owned(feature.binned) for feature in profiles]
        )
        their_counts = each_feature.count_offered(session, plan, common.sample)
        own = each_feature.fit(side, common, own, own_counts)
        theirs = each_feature.fit(side, common, theirs, their_counts.counted)
        if plan.variant is Variant.SEALED_ON_WOE:
            woes = their_counts.woes(theirs)
            profiles = _on_woe(session, common.sample, profiles, own, own_counts)

    # 4. Judge each feature alone. The participant does not learn which pass.
    features = [*own, *theirs]
    failed = selection.failed_alone(features, job.rules)
    passed = [f for f in range(len(features)) if f not in failed and common.is_measurable]
    rules = VifRules(
        limit=job.rules.max_vif,
        max_correlation=job.rules.max_correlation,
        keep=job.rules.keep,
        passed=frozenset(passed),
        precedence=selection.precedence(features),
        weighs_iv=plan.request.has_label,
    )

    # 5. Judge those that passed together.
    ledger.disclose(*plan.disclosure.by_joint_step)
    admission = plan.request.admission
    ours = EncodedFeatures.of(side, profiles, rows.count, session.workers)
    texts = frozenset(f for f, feature in enumerate(features) if feature.kind == "text")
    demand = Demand.of(admission, ours, rules, texts)
    builder: Builder
    match plan.variant:
        case Variant.OPEN:
            entered = entry.initiate(session.channel, admission, ours, demand)
            found = in_the_open.initiate(session, entered, texts)
        case Variant.REGRESSION:
            entered = entry.initiate(session.channel, admission, ours, demand)
            found = regression.initiate(session, entered, plan.request.ridge)
        case _:
            if plan.variant is Variant.SEALED_ON_WOE:
                of_shares = estimate.woe_builder(plan, rows.positions)
                builder = OnWoe(session, of_shares, rows, owned(woes), demand)
            elif strata:
                widest = _widest(session, side, common.everyone)
                builder = OnHiddenMatch(session, rows, strata, ours, demand, widest)
            else:
                builder = OnKnownMatch(session, admission, ours, demand)
            found, entered = sealed.initiate(session, plan.sealed_terms, builder, ours, demand)

    # 6. End the job.
    result = selection.after_vif(features, job.rules, found, entered.unassessed, rows.count)
    return handshake.conclude(session, job, common, result, ledger)


def participate(
    session: Session, side: OwnSide, request: InitiatorScreen, ledger: Ledger, secrets: Secrets
) -> list[str] | None:
    """Gives the names of this side's features that the initiator kept, if it tells."""
    # 1. Agree on the job, and put our rows in the common order.
    plan, blurring = handshake.answer(session, side, request, ledger, secrets)
    handshake.start(session, plan, ledger)
    aligned = matching.participate(session, side, plan)
    rows = aligned.rows

    # 2. Read each of our features once. If no bins are counted, tell their coverage.
    preparation = each_feature.offer_preparation(session, plan, aligned, blurring)
    strata = None
    if plan.variant is Variant.SEALED_HIDDEN_RAW:
        profiles = side.profile_each(
            session.workers, hidden_profile.profile, preparation, request.rows
        )
        own_strata = [owned(feature.strata) for feature in profiles]
        strata = StratumCounts(
            session, rows, deviation=plan.offer.noise, rows=None, texts=None, ours=own_strata
        )
        if not request.bins:
            strata.constancy()
            strata.coverage()
    else:
        profiles = side.profile_each(session.workers, profile, preparation)
        if not request.bins:
            each_feature.tell_coverage(session, profiles)

    # 3. With a label or periods, have our bins counted. Step 4 is the initiator's alone.
    woes = None
    if request.bins:
        ledger.disclose(*plan.disclosure.by_counting)
        binned = [owned(feature.binned) for feature in profiles]
        woes = each_feature.be_counted(session, plan, binned, rows.positions)

    # 5. Have the features judged together.
    ledger.disclose(*plan.disclosure.by_joint_step)
    admission = request.admission
    # Only on raw values do our features have columns here. On WOE the initiator has the values.
    row_count = aligned.chosen.count if aligned.chosen else rows.positions
    ours = EncodedFeatures.of(side, profiles, row_count, session.workers)
    builder: Builder
    match plan.variant:
        case Variant.OPEN:
            layout, columns = entry.participate(session.channel, admission, ours)
            in_the_open.participate(session, layout, columns)
        case Variant.REGRESSION:
            layout, columns = entry.participate(session.channel, admission, ours)
            regression.participate(session, layout, columns, request.ridge)
        case _:
            if plan.variant is Variant.SEALED_ON_WOE:
                of_shares = estimate.woe_builder(plan, rows.positions)
                builder = OnWoe(session, of_shares, rows, owned(woes), demand=None)
            elif strata:
                builder = OnHiddenMatch(session, rows, strata, ours, demand=None, widest=None)
            else:
                builder = OnKnownMatch(session, admission, ours, demand=None)
            sealed.participate(session, plan.sealed_terms, builder, ours)

    # 6. End the job.
    return handshake.acknowledge(session, plan, ledger)


def _on_woe(
    session: Session,
    matched: Sample,
    profiles: Sequence[Profile],
    features: Sequence[Feature],
    counted: Sequence[Counted],
) -> list[Profile]:
    """The initiator's features, each now one column: the WOE of every row's bin."""

    def on_woe(read: Profile, feature: Feature, counts: Counted) -> Profile:
        if not feature.bins:
            return read
        bin_of_row = session.workers.run(matched.training_codes, owned(read.binned))
        return replace(read, encoded=Woes(bin_of_row, counts.woe_table(feature)))

    return list(map(on_woe, profiles, features, counted))


def _widest(session: Session, side: OwnSide, everyone: Sample) -> dict[int, int]:
    """Each of the initiator's features' widths over its whole sample, which no match can exceed."""
    columns = side.data.features
    texts = [f for f, column in enumerate(columns) if column.kind == "text"]
    widths = own_widths([columns[f] for f in texts], everyone.training, session.workers)
    of_texts = {f: max(width, 1) for f, width in zip(texts, widths, strict=True)}
    return dict.fromkeys(range(len(columns)), 1) | of_texts
