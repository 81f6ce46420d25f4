"""The real command line, with meters on its steps. Usage: party.py METERS.json ARGUMENTS..."""

import atexit
import json
import os
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from fedscreen import cli
from fedscreen.features.own_side import OwnSide
from fedscreen.link.channel import Channel
from fedscreen.mpc import join, product
from fedscreen.protocols import bin_counts
from fedscreen.protocols.gain import forward, ranking, scores
from fedscreen.protocols.hidden_raw import hidden_matrix
from fedscreen.protocols.match import alignment
from fedscreen.protocols.matrix import joined_matrix, woe_matrix
from fedscreen.protocols.vif import in_the_open, regression, sealed
from fedscreen.report import files
from fedscreen.tables import dataset

steps: dict[str, dict] = {}
turns: list[str] = []  # s for each frame sent, r for each received
traffic = [0]


def meter(module: object, name: str, step: str) -> None:
    function = getattr(module, name)

    def metered(*args: object, **options: object) -> object:
        before = time.perf_counter(), time.process_time(), traffic[0], len(turns)
        value = function(*args, **options)
        total = steps.setdefault(step, {"wall": 0, "cpu": 0, "bytes": 0})
        total["wall"] += time.perf_counter() - before[0]
        total["cpu"] += time.process_time() - before[1]
        total["bytes"] += traffic[0] - before[2]
        total["turns"] = "".join(turns[before[3] :])
        return value

    setattr(module, name, metered)


def count_frames(name: str, turn: str) -> None:
    method = getattr(Channel, name)

    def counted(channel: Channel, *args: object, **options: object) -> object:
        value = method(channel, *args, **options)
        turns.append(turn)
        traffic[0] = channel.sent + channel.received
        return value

    setattr(Channel, name, counted)


if __name__ == "__main__":
    target = Path(sys.argv.pop(1))
    count_frames("_put", "s")
    count_frames("receive", "r")
    meter(dataset, "load", "read")
    meter(dataset, "read_keys", "digests")
    meter(alignment, "align", "alignment")
    meter(OwnSide, "profile_each", "features")
    meter(hidden_matrix.Parts, "__init__", "vif")
    meter(product, "multiply", "product")
    meter(woe_matrix.ByLookup, "share", "woe matrix")
    meter(joined_matrix.ByJoin, "share", "woe matrix")
    meter(joined_matrix.JoinedShares, "values", "scores")
    meter(forward.Forward, "select", "forward")
    meter(ranking, "measure", "ranking")
    meter(files, "write", "reports")
    for role in ("initiate", "participate"):
        for method in (sealed, in_the_open, regression):
            meter(method, role, "vif")
        meter(bin_counts, role, "counts")
        meter(join, role, "join")
        meter(scores, role, "scores")
    atexit.register(
        lambda: target.write_text(json.dumps(steps | {"job": {"turns": "".join(turns)}}))
    )
    cli.main()
