"""OLD: forwards to `features.gain`."""

from collections.abc import Mapping, Sequence

from fedscreen.features import gain
from fedscreen.features.own_model import OwnModel
from fedscreen.jobs.messages import InitiatorScreen, ParticipantOffer
from fedscreen.jobs.steps.opening import Answering, Opened
from fedscreen.mpc.session import Session
from fedscreen.protocols.matrix.woe_tables import WoeFeatures


def _sizes(request: InitiatorScreen, offer: ParticipantOffer, positions: int) -> gain.PublicSizes:
    return gain.PublicSizes(
        own_columns=request.own_columns,
        positions=positions,
        most_rows=min(request.rows, positions),
        auc_noises=request.promise(offer).auc_noises,
        noise_deviation=offer.noise,
    )


def initiate(
    job: Opened, own: OwnModel, theirs: WoeFeatures, bars: Mapping[int, float], names: Sequence[str]
) -> gain.Gained:
    sizes = _sizes(job.request, job.offer, job.matched.labelled.positions)
    return gain.initiate(
        job.session, sizes, job.side.settings.job, own, job.matched, theirs, bars, names
    )


def participate(
    session: Session, request: InitiatorScreen, job: Answering, ours: WoeFeatures
) -> None:
    sizes = _sizes(request, job.offer, job.row_order.positions)
    gain.participate(session, sizes, job.row_order, ours, job.noise)
