"""The `sealed` method when only the participant has columns: it sweeps, and sends rounded VIFs."""

from collections.abc import Sequence

import numpy as np

from fedscreen.link.channel import Channel
from fedscreen.model.errors import ProtocolError
from fedscreen.model.records import Feature
from fedscreen.protocols import elimination
from fedscreen.protocols.elimination import Columns, Layout, Outcome
from fedscreen.stats.vif import PlainSweep, SweptVifs


class _Asking:
    def __init__(self, channel: Channel, widths: list[int]) -> None:
        self._channel = channel
        df = channel.receive_array("independent columns", (len(widths),), np.uint8)
        if np.any(df > widths):
            raise ProtocolError("a feature has more independent columns than columns")
        self.df = dict(enumerate(map(int, df)))
        self.collinear = [feature for feature, count in self.df.items() if not count]
        self._live = [feature for feature, count in self.df.items() if count]

    def vifs(self) -> dict[int, float]:
        vifs = elimination.receive_vifs(self._channel, "rounded VIFs", len(self._live))
        return dict(zip(self._live, vifs, strict=True))

    def drop(self, feature: int) -> None:
        self._live.remove(feature)


class _Answering(SweptVifs):
    def __init__(self, channel: Channel, ours: Columns, layout: Layout) -> None:
        super().__init__(PlainSweep(ours.gram), layout.blocks())
        self._channel = channel
        channel.send_array("independent columns", np.array(list(self.df.values()), np.uint8))

    def vifs(self) -> dict[int, float]:
        vifs = super().vifs()
        elimination.send_vifs(self._channel, "rounded VIFs", list(vifs.values()))
        return vifs


def initiate(
    channel: Channel, layout: Layout, features: Sequence[Feature], limit: float
) -> Outcome:
    asking = _Asking(channel, layout.participant)
    result = elimination.lead(channel, asking, features, limit)
    return Outcome(result, result.first, asking.df)


def participate(channel: Channel, ours: Columns, layout: Layout) -> None:
    elimination.follow(channel, _Answering(channel, ours, layout))
