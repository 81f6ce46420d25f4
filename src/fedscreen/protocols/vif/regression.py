"""The `regression` method: VIF = TSS/RSS, from regressions that the parties train together.

Every column is a target, and all targets train at once, by conjugate gradients. Target j has a
weight on every column, its own fixed at -1, so X·w_j is its residual. Each party holds only the
weights of its own columns. Columns have unit length, so every TSS is 1.

1. Each party lays out its weights for all the targets.
2. It works out its part of every prediction, and encrypts that.
3. The other multiplies it by its own columns, and alone learns the product: its gradient.
4. They add their parts of the loss and of the step in the clear, step, and go back to 2.
5. When no gradient is left, one more product gives each RSS.

Both learn every correlation and VIF, and the order of the drops.
"""

import numpy as np

from fedscreen.arrays import Floats
from fedscreen.errors import Cause, InputError, ProtocolError
from fedscreen.link.channel import Message
from fedscreen.link.steps import Step
from fedscreen.mpc import blocks, product
from fedscreen.mpc.blocks import Matrix
from fedscreen.mpc.product import CORRELATIONS
from fedscreen.mpc.session import Session
from fedscreen.protocols.matrix.layout import Columns, Layout
from fedscreen.protocols.vif import entry
from fedscreen.protocols.vif.entry import Entered
from fedscreen.stats.stepwise import Collinearity, eliminate
from fedscreen.stats.vif import DEPENDENT

# The excess of RSS is at most |gradient|² over the least eigenvalue, itself at least DEPENDENT.
_RELATIVE_TOLERANCE = 1e-5 * DEPENDENT
_PRODUCT_ERROR = 2.5e-9  # twice the deviation of one encrypted inner product of unit columns
_EXACT = 1e-10
_DAMPING = 1e-3  # keeps the preconditioner from amplifying that noise
_LARGEST_SCALAR = 1e100
_OPENS = ("regression",)
LENGTHS = Step("prediction lengths", "either", "The length of each partial prediction", _OPENS)
GRADIENT = Step("masked gradient", "either", "Its share of the reader's own gradient", _OPENS)
SCALARS = Step("loss and step scalars", "either", "Its part of each loss and step", _OPENS)
CROSS_TERM = Step("cross term", "participant", "Its share of each final loss", _OPENS)


class InitiatorDrop(Message, frozen=True):
    """The column to leave out of the next fit, or to take back in"""

    opens = _OPENS
    column: int | None  # None ends the elimination
    is_undone: bool = False


def initiate(session: Session, entered: Entered, ridge: float) -> Collinearity:
    """Leads the elimination, and tells the participant each drop."""
    layout = entered.layout
    local = layout.local_vifs("initiator", entered.columns)
    local |= entry.receive_local_vifs(session.channel, list(layout.participant))
    regressions = Regressions(session, entered.columns, layout, ridge)
    found = eliminate(regressions, entered.rules)
    session.channel.send(InitiatorDrop(None))
    return Collinearity(found, local, loss_history=regressions.history)


def participate(session: Session, layout: Layout, ours: Columns, ridge: float) -> None:
    """Trains again after each drop, and learns every VIF."""
    entry.send_local_vifs(session.channel, list(layout.local_vifs("participant", ours).values()))
    regressions = Regressions(session, ours, layout, ridge)
    regressions.vifs()
    while (told := session.channel.receive(InitiatorDrop)).column is not None:
        if told.is_undone:
            regressions.restore_column(told.column)
        else:
            regressions.drop_column(told.column)
            regressions.vifs()


def traffic(offered: Layout, rows: int) -> tuple[int, int]:
    """About the least and the most bytes. Each round of training has two products."""
    widths = offered.width("initiator"), offered.width("participant")
    each_round = sum(product.traffic(sum(widths), width, rows) for width in widths)
    return 10 * each_round, 2 * max_rounds(sum(widths)) * each_round


class Regressions:
    """Both parties make the same calls, and both learn the VIFs."""

    def __init__(self, session: Session, ours: Columns, layout: Layout, ridge: float) -> None:
        self._session = session
        self._columns = ours.matrix
        self._gram = ours.gram
        self._ridge = ridge
        # 1. The column counts are known, so each party lays out its weights for all targets.
        self._features = [*layout.initiator, *layout.participant]
        size = len(self._features)
        width = len(ours.gram)
        self._their_width = size - width
        self._own = np.arange(width) + (0 if session.initiating else self._their_width)
        self._weights = np.where(self._own[:, None] == np.arange(size), -1.0, 0.0)
        self._live = list(range(size))
        self.collinear: dict[int, int | None] = {}  # a dependency shows in all its members' VIFs
        self.df = dict.fromkeys(self._features, 1)
        self.history: list[list[float]] = []

    def vifs(self) -> dict[int, float]:
        """Train from the last weights, and give each live feature's VIF."""
        if not self._live:
            return {}
        weights = self._weights[:, self._live] = self._train(self._weights[:, self._live])
        # 5. RSS is the loss without the penalty.
        rss = np.clip(self._residual_sums(weights), DEPENDENT, 1)
        return {self._features[k]: float(1 / r) for k, r in zip(self._live, rss, strict=True)}

    def drop(self, feature: int) -> None:
        """For the initiator: leave a feature out on both sides."""
        self._session.channel.send(InitiatorDrop(self._features.index(feature)))
        self.drop_column(self._features.index(feature))

    def restore(self, feature: int) -> None:
        """For the initiator: take a dropped feature back on both sides."""
        self._session.channel.send(InitiatorDrop(self._features.index(feature), True))
        self.restore_column(self._features.index(feature))

    def restore_column(self, column: int) -> None:
        """On this side only. A column that was not dropped is a ProtocolError."""
        if column in self._live or not 0 <= column < len(self._features):
            raise ProtocolError("the feature to restore was not dropped")
        self._live = sorted([*self._live, column])
        self._weights[self._own == column, column] = -1

    def drop_column(self, column: int) -> None:
        """On this side only. A column that is not live is a ProtocolError."""
        if column not in self._live:
            raise ProtocolError("the feature to drop is not in the matrix")
        self._live.remove(column)
        self._weights[self._own == column] = 0

    def _train(self, weights: Floats) -> Floats:
        alive = np.isin(self._own, self._live)
        is_target = self._own[:, None] == self._live
        free = alive[:, None] & ~is_target
        # Each party whitens its own gradient with its own correlations, which saves most rounds.
        variances, directions = np.linalg.eigh(self._gram * np.outer(alive, alive))
        whiten = directions / (variances + _DAMPING + self._ridge) @ directions.T
        # Along a dependency among our own columns, all that can come through encryption is noise.
        real = directions[:, variances > _EXACT]
        pinned = whiten @ is_target / np.maximum(whiten.diagonal() @ is_target, 1e-9)

        cross, noise = self._cross_gradient(weights)
        direction = np.zeros_like(weights)
        previous = np.full(len(self._live), np.inf)
        training = np.ones(len(self._live), bool)
        self.history.append([])
        for round_number in range(1, max_rounds(len(self._live)) + 1):
            cross = real @ (real.T @ cross)
            own = self._gram @ weights
            penalty = self._ridge * weights * free
            gradient = (own + cross + penalty) * free
            whitened = whiten @ gradient
            whitened = (whitened - pinned * _dot(whitened, is_target)) * free
            # 4. The loss: own terms, the cross term that came through encryption, and the penalty.
            loss, steepness, descent = self._add_theirs(
                _dot(weights, own) + _dot(weights, cross) + _dot(weights, penalty),
                _dot(gradient, gradient),
                _dot(gradient, whitened),
            )
            self.history[-1].append(float(loss.sum()))
            detail = f"fit {len(self.history)}, loss {loss.sum():.6f}"
            self._session.observer.progress("Training regressions", round_number, None, detail)
            # Along an exact dependency the gradient is all noise, and chasing it would diverge.
            training &= steepness > np.maximum(_RELATIVE_TOLERANCE * loss, noise)
            training &= (loss > DEPENDENT / 2) & (descent > 0)
            if not training.any():
                return weights

            direction = direction * (descent / previous) * training - whitened
            previous = np.where(training, descent, np.inf)
            step = direction[:, training]
            step_cross, step_noise = self._cross_gradient(step)
            (curvature,) = self._add_theirs(
                _dot(step, self._gram @ step + step_cross + self._ridge * step)
            )
            if np.any(curvature <= 0):
                break
            length = descent[training] / curvature
            weights[:, training] += length * step
            cross[:, training] += length * step_cross
            noise[training] += length**2 * step_noise
        raise InputError(
            "The regressions did not converge, which happens when features are very nearly "
            "collinear. Use --method sealed, or add a small --ridge.",
            Cause.NO_CONVERGENCE,
        )

    def _predictions(self, weights: Floats) -> tuple[Matrix, Floats, Floats]:
        """2. Our partial predictions at unit length, with our lengths and the other side's."""
        squares = np.maximum(_dot(weights, self._gram @ weights), 0)
        ours = np.sqrt(squares + 1e-12 * _dot(weights, weights))  # never below the true length
        self._session.channel.send_array(LENGTHS, ours)
        theirs = self._receive(LENGTHS, ours.shape)
        return blocks.combined(self._columns, weights / np.where(ours > 0, ours, 1)), ours, theirs

    def _cross_gradient(self, weights: Floats) -> tuple[Floats, Floats]:
        """3. Our columns times the other side's encrypted predictions, opened to us. Each way.

        Also gives the squared length of the noise in both sides' results, the same to both.
        """
        session = self._session
        cross = np.zeros_like(weights)
        if not (len(weights) and self._their_width):
            return cross, np.full(weights.shape[1], _PRODUCT_ERROR**2)
        predictions, lengths, their_lengths = self._predictions(weights)
        for owner in ("initiator", "participant"):
            if owner == session.role:
                share = product.encrypt(session, predictions, self._their_width, CORRELATIONS)
                share.give(session, GRADIENT)
            else:
                share = product.evaluate(session, self._columns, weights.shape[1], CORRELATIONS)
                cross = share.take(session, GRADIENT) * their_lengths
        noise = len(weights) * their_lengths**2 + self._their_width * lengths**2
        return cross, _PRODUCT_ERROR**2 * noise

    def _residual_sums(self, weights: Floats) -> Floats:
        """The loss afresh, with its cross term as one encrypted product of both predictions."""
        session = self._session
        ours = _dot(weights, self._gram @ weights)
        if len(weights) and self._their_width:
            predictions, lengths, their_lengths = self._predictions(weights)
            share = product.multiply(
                session, predictions, weights.shape[1], CORRELATIONS
            ).diagonal()
            if session.initiating:
                ours += 2 * share.take(session, CROSS_TERM) * lengths * their_lengths
            else:
                share.give(session, CROSS_TERM)
        return self._add_theirs(ours)[0]

    def _add_theirs(self, *parts: Floats) -> list[Floats]:
        ours = np.stack(parts)
        self._session.channel.send_array(SCALARS, ours)
        return list(ours + self._receive(SCALARS, ours.shape))

    def _receive(self, step: Step, shape: tuple[int, ...]) -> Floats:
        theirs: Floats = self._session.channel.receive_array(step, shape, np.float64)
        if np.abs(theirs).max() > _LARGEST_SCALAR:
            raise ProtocolError(f"'{step.name}' are out of range")
        return theirs


def max_rounds(columns: int) -> int:
    """Of one fit, after which it counts as not converging."""
    return 100 + 10 * columns


def _dot(left: Floats, right: Floats) -> Floats:
    """One inner product for each target."""
    products: Floats = (left * right).sum(axis=0)
    return products
