"""The participant's policy, applied before any data is used."""

from collections.abc import Iterable

from fedscreen.config.settings import Output, Policy
from fedscreen.errors import (
    GIVES_ROWS_AWAY,
    POOLING_ONLY,
    Cause,
    RefusedError,
    WithheldError,
)
from fedscreen.features.own_side import OwnSide
from fedscreen.jobs import baseline
from fedscreen.jobs.plan import InitiatorScreen
from fedscreen.jobs.stability import InitiatorStability
from fedscreen.privacy import guards
from fedscreen.privacy.disclosure import METHOD_OUTPUT
from fedscreen.tables import dates


def allows_screening(policy: Policy) -> bool:
    return bool({*METHOD_OUTPUT.values(), "gain"} & set(policy.allow))


def check_own_file(side: OwnSide) -> None:
    """Stop before listening if the file is too small for every job that the policy allows."""
    if "stability" in side.settings.policy.allow:
        baseline.require_sample(side)
    else:
        check_own_sample(side)


def check_own_sample(side: OwnSide) -> None:
    if side.data.keys:
        guards.require_sample(side.data.keys.count, side.settings.policy, "this side's sample")


def check_request(request: InitiatorScreen | InitiatorStability, policy: Policy) -> None:
    if isinstance(request, InitiatorStability):
        _require_outputs(
            policy, ["stability", "exact-counts"] if request.is_exact else ["stability"]
        )
    else:
        _require_outputs(policy, request.disclosure().outputs)
        _check_screening(request, policy)
    if request.period and dates.is_finer(request.period, policy.finest_period):
        raise RefusedError(
            f"Refused a job by {request.period}, as finest_period is {policy.finest_period}.",
            Cause.FINE_PERIOD,
        )


def _check_screening(request: InitiatorScreen, policy: Policy) -> None:
    guards.require_sample(request.rows, policy, "the other side's sample")
    if request.rows > policy.max_ids:
        raise RefusedError(
            f"Refused a job that would test {request.rows:,} IDs; max_ids is {policy.max_ids:,}.",
            Cause.MANY_IDS,
        )
    request.check()


def _require_outputs(policy: Policy, needed: Iterable[Output]) -> None:
    if withheld := tuple(output for output in needed if output not in policy.allow):
        error = WithheldError(
            f"Refused a job that needs {' and '.join(map(repr, withheld))}, which this side's "
            "policy withholds. To permit it, extend allow under [policy]."
            + (f" {POOLING_ONLY}" if GIVES_ROWS_AWAY.intersection(withheld) else "")
        )
        error.outputs = withheld
        raise error
