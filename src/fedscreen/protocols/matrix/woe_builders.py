"""The two ways to the same shares of the matrix on WOE. `jobs.estimate` takes the cheaper.

`ByLookup` looks up every feature in every position, for about 12 bytes a cell. `ByJoin` first moves
the bins to the initiator's rows, for 2 bytes a cell, and then spends about 170 on each cell that it
needs there. So it wins once the participant has some times the initiator's rows: about ten for the
VIF, and four for the gain, whose ranking also goes over every position. For the gain it also wins
on equal files if the offer is far wider than the slots.
"""

from fedscreen.mpc.join import JoinSizes
from fedscreen.protocols.matrix.joined_matrix import ByJoin, JoinedShares
from fedscreen.protocols.matrix.woe_matrix import ByLookup, LookedUpShares, Precision

WoeBuilder = ByLookup | ByJoin
WoeShares = LookedUpShares | JoinedShares

# With so many rows the curvature has 20 for each column of the widest model.
_CURVATURE_ROWS = 10_000
_ROWS_FOR_EACH_MORE = 5


def most_curvature_rows(most_rows: int) -> int:
    """Their number is secret, so they are thinned to a cap that follows from the request."""
    return min(most_rows, max(_CURVATURE_ROWS, most_rows // _ROWS_FOR_EACH_MORE))


def for_vif(sizes: JoinSizes) -> list[WoeBuilder]:
    """Both builders, for `screen`."""
    return [ByLookup(Precision.for_vif(sizes.positions)), ByJoin(sizes, sizes.most_rows)]


def for_gain(sizes: JoinSizes) -> list[WoeBuilder]:
    """Both builders, for `evaluate`."""
    precision = Precision.for_gain(sizes.positions)
    by_join = ByJoin(sizes, most_curvature_rows(sizes.most_rows), of_residual=precision)
    return [ByLookup(precision, keeps_values=True), by_join]
