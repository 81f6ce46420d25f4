"""The builder of the sealed matrix on raw values, where both sides know which rows matched.

The participant has its columns in the clear. It applies the support guard and works out its own
digits, and one encrypted product gives the correlations across the sides (`shared_matrix`).
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedscreen.errors import ProtocolError
from fedscreen.link.channel import Message
from fedscreen.mpc.private import Private
from fedscreen.mpc.session import Session
from fedscreen.mpc.shares import Shared
from fedscreen.privacy import digits as ladder
from fedscreen.privacy import guards
from fedscreen.protocols.matrix import shared_matrix
from fedscreen.protocols.matrix.layout import Columns, Layout
from fedscreen.protocols.vif import entry, lone_rows
from fedscreen.protocols.vif.builder import Filling, TheirColumns, rounded_local_vifs
from fedscreen.protocols.vif.entry import Admission, Demand, OwnFeatures


class ParticipantDigits(Message, frozen=True):
    """To how many digits each of its VIFs may open, and its 30th highest leverage"""

    opens = ("vif",)
    digits: tuple[Annotated[int, Meta(ge=1, le=ladder.MOST_DIGITS)], ...]
    leverage_bits: Annotated[int, Meta(ge=0, le=40)]


class OnKnownMatch:
    """A `Builder`."""

    participant_lacks_columns = False
    widest = None

    def __init__(
        self, session: Session, admission: Admission, ours: OwnFeatures, demand: Private[Demand]
    ) -> None:
        self._session = session
        self._tells_local_vifs = not admission.is_passing_secret
        self.positions = ours.rows
        self.vetted = entry.vet_in_the_clear(session.channel, admission, ours, demand)

    def describe(
        self, ours: Columns, offered: Layout, chosen: Private[Sequence[int]]
    ) -> Private[TheirColumns]:
        """The participant tells its digits, and its local VIFs if it knows which features enter."""
        if chosen is None:
            self._tell(ours, offered)
            return None
        channel = self._session.channel
        features = list(offered.participant)
        told = channel.receive(ParticipantDigits)
        if len(told.digits) != len(features):
            raise ProtocolError("the digits do not fit the features")
        return TheirColumns(
            wanted={f: np.ones(offered.participant[f], bool) for f in chosen},
            digits=dict(zip(features, told.digits, strict=True)),
            leverage_bits=told.leverage_bits,
            local_vifs=entry.receive_local_vifs(channel, features)
            if self._tells_local_vifs
            else {},
        )

    def share(
        self, ours: Columns, offered: Layout, slotted: Layout, filling: Private[Filling]
    ) -> tuple[Shared, Shared]:
        """Our slots are our columns, with no padding."""
        chosen = filling.chosen if filling else None
        return shared_matrix.share(self._session, ours, offered, slotted, chosen)

    def _tell(self, ours: Columns, offered: Layout) -> None:
        rows = self.positions
        columns = len(ours.gram)
        if 2 * columns < rows:
            spread = ours.spread(guards.SUPPORT)
            digits = [ladder.allowed(support, rows) for support in spread.supports]
            leverage = spread.leverages.min() - columns / rows
        else:  # residuals on so many columns say nothing, so assume rare flags
            digits = [1] * len(offered.participant)
            leverage = 1 / guards.SUPPORT
        channel = self._session.channel
        channel.send(ParticipantDigits(tuple(digits), lone_rows.leverage_bits(leverage)))
        if self._tells_local_vifs:
            by_feature = dict(zip(offered.participant, digits, strict=True))
            vifs = rounded_local_vifs(
                offered, "participant", ours, by_feature, ladder.ceiling(rows)
            )
            entry.send_local_vifs(channel, list(vifs.values()))
