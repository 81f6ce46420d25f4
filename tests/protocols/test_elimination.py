"""Elimination on a matrix that the test deals out, against least squares on the columns."""

import numpy as np
import oracle
import pytest
from dealing import deal_reals, opened, private
from parties import Transcript, normal
from structures import structure

from fedscreen.mpc import lengths, triple
from fedscreen.privacy import digits
from fedscreen.protocols.matrix.layout import Layout, ranges
from fedscreen.protocols.vif import elimination, pivots
from fedscreen.protocols.vif.elimination import PublicRules, Schedule
from fedscreen.protocols.vif.leader import PrivateRules
from fedscreen.stats.stepwise import VifRules, eliminate
from fedscreen.stats.vif import DEPENDENT, PlainVifs

ROWS = 30_000  # as far as the ceiling goes, which is then 1,000
thorough = pytest.mark.thorough


def eliminated(
    columns,
    limit=5,
    keep=(),
    ivs=None,
    passed=None,
    edges=None,
    clamps=False,
    transcript=None,
    digits=3,
):
    """The first column is the initiator's. With `edges`, the local VIFs open too."""
    names = list(columns)
    blocks = [np.linalg.qr(oracle._block(values))[0] for values in columns.values()]
    widths = [block.shape[1] for block in blocks]
    kept = frozenset(map(names.index, keep))
    layout = Layout({0: widths[0]}, dict(enumerate(widths[1:], 1)), kept)
    public = PublicRules(
        highest_ceiling=ROWS / 30,
        clamps=clamps,
        may_undo=bool(ivs),
        opens_local_vifs=edges is not None,
        tests_edges=edges is not None,
    )
    selection = VifRules(
        limit=limit,
        max_correlation=None,
        keep=kept,
        passed=frozenset(map(names.index, passed or names)),
        precedence=[-ivs[name] for name in names] if ivs else range(len(names)),
        weighs_iv=bool(ivs),
    )
    ours = PrivateRules(
        selection=selection,
        digits=dict.fromkeys(range(len(names)), digits),
        ceiling=ROWS / 30,
        lone_rows=None,
        dependent=DEPENDENT,
        own_corner=blocks[0].T @ blocks[0],
        columns=np.ones(sum(widths), bool),
        edges=edges or {},
    )
    x = np.hstack(blocks)
    return opened(
        lambda session, r: elimination.select(session, r, layout, public, private(session, ours)),
        deal_reals(x.T @ x),
        transcript=transcript,
    )


def assert_as_in_the_clear(columns, **rules):
    found, names = eliminated(columns, **rules).elimination, list(columns)
    steps, final = oracle.stepwise(columns, **rules)
    assert [names[step.feature] for step in found.steps] == steps
    shown = {names[f]: vif for f, vif in found.final.items()}
    assert shown == pytest.approx({n: oracle.rounded(v, 3, ROWS) for n, v in final.items()})
    return found


@pytest.mark.parametrize(
    ("seed", "weight"),
    [
        (0, 1),
        (1, 0.003),
        *(pytest.param(s, w, marks=thorough) for s in (2, 3, 4) for w in (1, 0.3, 0.03)),
    ],
)
def test_near_and_exact_dependencies(seed, weight):
    assert_as_in_the_clear(structure(seed, weight), keep=["x05"] if seed % 2 else [])


def test_the_triple_is_made_in_pieces_as_drops_need_it(monkeypatch):
    monkeypatch.setattr(triple, "PIECE", 3)
    z = normal("a b c d")
    assert_as_in_the_clear(z | {"b": z["a"] + 0.1 * z["b"], "d": z["c"] + 0.2 * z["d"]})


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_texts_go_with_a_dependent_column_among_them(is_encrypted, monkeypatch):
    monkeypatch.setattr(lengths, "_is_long", lambda counts: (counts > 4) & is_encrypted)
    monkeypatch.setattr(elimination, "_ROUNDS_PER_BLOCK", 2)
    z = normal("a b c d", 2000)
    cuts = [-1, -0.3, 0.3, 1]
    levels = {
        "a": np.digitize(z["a"], cuts),
        "b": np.digitize(z["b"], cuts),
        "near_a": np.digitize(z["a"] + 0.1 * z["c"], cuts),
        "shares_a_level": np.where(
            np.abs(z["b"]) < 0.3, 2, np.take([0, 1, 3, 4], np.digitize(z["b"] + z["d"], [-1, 0, 1]))
        ),
    }
    columns = {name: np.char.mod("L%d", codes) for name, codes in levels.items()}
    columns["d"] = z["d"]
    found = eliminated(columns, limit=1.1).elimination
    x = np.hstack([np.linalg.qr(oracle._block(values))[0] for values in columns.values()])
    plain = PlainVifs(x.T @ x, dict(enumerate(ranges([4, 4, 4, 4, 1]))))
    clear = eliminate(plain, VifRules(1.1, None, frozenset(), frozenset(), range(5), False))
    drops = [[(s.feature, s.companion) for s in some.steps] for some in (found, clear)]
    assert drops[0] == drops[1] and len(found.steps) > 1 and found.df[3] == 3
    assert found.final == {f: oracle.rounded(vif, 3, ROWS) for f, vif in clear.final.items()}


@pytest.mark.parametrize("source", [0, 1, 2])
def test_a_collinear_texts_companion_is_the_text_that_determines_it(source, monkeypatch):
    monkeypatch.setattr(lengths, "_is_long", lambda counts: counts > 9)
    codes = [np.random.default_rng(n).integers(n, size=2000) for n in (7, 6, 5)]
    codes.append(codes[source] // 2)
    columns = {f"t{i}": np.char.mod("L%d", some) for i, some in enumerate(codes)}
    steps = eliminated(columns).elimination.steps
    assert [(step.feature, step.companion) for step in steps] == [(3, source)]


def test_a_twins_vif_is_right_after_the_drop_even_under_the_least_blind(monkeypatch):
    """The pivot then opens with its fewest digits, and its error must cancel."""
    monkeypatch.setattr(pivots, "fresh_blinds", np.ones)
    monkeypatch.setattr(digits, "MOST_DIGITS", 6)
    z = normal("own a b c")
    twins = z | {"b": z["a"] + 0.0016 * z["b"], "c": z["c"] + z["a"]}
    found = eliminated(twins, digits=6).elimination
    assert list(found.final.values()) == pytest.approx(
        list(oracle.stepwise(twins)[1].values()), abs=1e-5
    )


def test_a_weaker_companion_goes_in_place_of_a_wide_feature():
    z = normal("a b c d", 2000)
    columns = {
        "text": np.char.mod("L%d", np.digitize(z["a"], np.linspace(-1.5, 1.5, 5))),
        "a": z["a"] + 0.3 * z["b"],
        "c": z["c"],
        "near_c": z["c"] + 0.4 * z["d"],
    }
    ivs = {"text": 0.1, "a": 0.4, "c": 0.3, "near_c": 0.2}
    found = assert_as_in_the_clear(columns, limit=1.2, ivs=ivs)
    assert (found.steps[-1].feature, found.steps[-1].instead_of, found.df[0]) == (0, 1, 5)


@pytest.mark.parametrize(("clamps", "pairs"), [(False, [0, 1]), (True, [1, 0])])
def test_vifs_over_the_ceiling_count_as_equal_when_clamped(clamps, pairs):
    z = normal("a b c d")
    columns = z | {"b": z["a"] + 0.005 * z["b"], "d": z["c"] + 0.02 * z["d"]}
    steps = eliminated(columns, clamps=clamps).elimination.steps
    assert [(s.feature // 2, s.vif) for s in steps] == [(pair, np.inf) for pair in pairs]


def test_a_local_vif_past_an_edge_loses_digits():
    z = normal("a b c d")
    theirs = {"b": z["b"], "c": z["b"] + 0.5 * z["c"], "d": z["b"] + 0.5 * z["d"]}
    edges = {1: (2, 1.5), 2: (90, 1.5), 3: (90, 90)}
    found = eliminated({"a": z["a"]} | theirs, limit=100, edges=edges)
    assert found.digits == {0: 3, 1: 1, 2: 2, 3: 3}
    local = enumerate(oracle.vifs(theirs).values(), 1)
    assert found.local == pytest.approx({f: oracle.rounded(vif, f, ROWS) for f, vif in local})


def test_the_messages_are_alike_whatever_passes_goes_or_is_undone():
    z = normal("a b c d")
    columns = z | {"b": z["a"] + 0.1 * z["b"], "c": z["a"] + z["d"]}
    outcomes, views = [], []
    for passed, ivs in (("abcd", (4, 3, 2, 1)), ("abcd", (1, 2, 3, 4)), ("ad", (1, 2, 3, 4))):
        transcript = Transcript()
        ivs = dict(zip("abcd", ivs, strict=True))
        found = eliminated(columns, ivs=ivs, passed=passed, clamps=True, transcript=transcript)
        outcomes.append(tuple(step.feature for step in found.elimination.steps))
        sent = [*transcript.messages("initiator"), *transcript.messages("participant")]
        views.append([(m["type"], m.get("step"), m.get("shape")) for m in sent])
    assert len(set(outcomes)) == 3 and views[0] == views[1] == views[2]


@pytest.mark.parametrize(
    ("widths", "may_undo", "each", "most"),
    [([1] * 5, False, 1, 5), ([1] * 5, True, 1, 10), ([9, 1], False, 3, 4), ([9, 1], True, 3, 10)],
)
def test_the_schedule_has_rounds_enough_to_drop_everything(widths, may_undo, each, most):
    schedule = Schedule.of(widths, may_undo)
    assert (schedule.removals_each, schedule.most_rounds) == (each, most)


def test_a_vif_between_the_ceiling_and_the_limit_is_not_dropped():
    vif, ceiling = 1.002 * ROWS / 30, ROWS / 30
    draws = np.random.default_rng(0).standard_normal((ROWS, 2))
    a, b = np.linalg.qr(draws - draws.mean(axis=0))[0].T
    columns = {"a": a, "near": np.sqrt(vif - 1) * a + b}
    found = eliminated(columns, limit=1.005 * ceiling, clamps=True).elimination
    assert not found.steps and list(found.final.values()) == [np.inf, np.inf]
    assert len(eliminated(columns, limit=1.001 * ceiling, clamps=True).elimination.steps) == 1
