"""The `sealed` method through the whole job. `test_elimination` has its rounds alone."""

import msgspec
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_vifs
from parties import ROLES, attempt, normal, screen
from structures import structure

from fedscreen.errors import POOLING_ONLY, LinkError, RefusedError
from fedscreen.mpc import shares
from fedscreen.protocols.vif import pivots

ONLY_VIF = {"allow": ["vif"]}
thorough = pytest.mark.thorough


@pytest.fixture
def opened(monkeypatch):
    """Every blinded pivot that opens to the initiator."""
    seen, original = [], shares.Shared.opened_with

    def recording(self, theirs):
        seen.extend(values := original(self, theirs))
        return values

    monkeypatch.setattr(shares.Shared, "opened_with", recording)
    return seen


@pytest.mark.parametrize("weight", [1, 0.3, 0.03, 0.003])
@settings(max_examples=3)
@given(st.integers(0, 10**6), st.integers(1, 11), st.sets(st.integers(0, 11), max_size=1))
@thorough
def test_random_structures_against_plaintext(weight, seed, split, kept):
    columns, keep = structure(seed, weight), [f"x{i:02}" for i in kept]
    ours, theirs = dict(list(columns.items())[:split]), dict(list(columns.items())[split:])
    job = screen(ours, theirs, keep=keep)
    survivors = {f.name: columns[f.name] for f in job.result.features if f.kept}
    assert_vifs(job, "vif_final", oracle.vifs(survivors))
    assert job.steps == oracle.stepwise(columns, keep=keep)[0]


def mixed(seed, rows=4000):
    """Numbers and text of many widths on both sides, with overlaps that make both go."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(0.1, 0.8, (14, 1)) * rng.standard_normal((14, rows))
    z += rng.standard_normal((3, rows))[rng.integers(0, 3, 14)]
    columns = {f"x{i}": column for i, column in enumerate(z)}
    for name in rng.choice(list(columns), 5, replace=False):
        cuts = np.quantile(columns[name], np.linspace(0, 1, rng.integers(3, 12))[1:-1])
        columns[name] = np.char.mod("L%d", np.digitize(columns[name], cuts))
    label = z[0] + z[7] + 4 * rng.standard_normal(rows) > 3
    return dict(list(columns.items())[:6]) | {"y": label}, dict(list(columns.items())[6:])


@pytest.mark.parametrize("seed", [0, 2, 5, 7])
@thorough
def test_sealed_is_open_rounded(seed):
    options = {
        "label": "y",
        "min_iv": 0.05 * (seed % 2),
        "max_vif": 1.3,
        "values": "raw",
        "keep": [f"x{3 * seed % 14}"],
    }
    sealed, exact = (screen(*mixed(seed), method=m, **options) for m in ("sealed", "open"))
    assert sealed.steps == exact.steps and "text" in {sealed[name].kind for name in sealed.steps}
    for key in ("collinear_with", "df", "reason"):
        assert sealed.values(key) == exact.values(key)
    for key in ("vif", "vif_local", "vif_final"):
        assert_vifs(sealed, key, exact.values(key))
    assert_vifs(sealed, "steps", {step.name: step.vif for step in exact.result.steps})


@thorough
def test_survivors_stay_right_after_huge_vifs_are_dropped():
    z = normal("a b c d e", 40_000)
    ours = {"a": z["a"], "b": z["a"] + 0.0016 * z["b"]}
    theirs = {"c": z["c"] + z["b"] * 0.002, "d": z["d"] + z["a"], "e": z["c"] + 0.0016 * z["e"]}
    job = screen(ours, theirs)
    steps, final = oracle.stepwise(ours | theirs)
    assert job.steps == steps and job["a"].marks == ["vif-over"]
    assert_vifs(job, "vif_final", final)
    assert set(job.values("vif_digits").values()) == {3}


@thorough
@pytest.mark.parametrize(("rows", "most"), [(2999, 1), (3000, 2), (40_000, 3)])
def test_digits_follow_the_effective_support(rows, most):
    place, z = np.random.default_rng(0).permutation(rows), normal("a b c d e", rows)
    z["b"][0] = 30 * rows**0.25
    z["d"] = z["c"] + 0.01 * z["d"] + 9 * (place == 99)  # the two differ mainly in one row
    sparse = {"f90": place < 90, "f120": place >= rows - 120}
    sparse |= {"t99": np.array(list("xyz"))[np.where(place // 99 == 3, 2, place % 2)]}
    sparse |= {"t100": np.array(list("xyz"))[np.where(place // 100 == 7, 2, place // 2 % 2)]}
    for sides in ((z | sparse, normal("other", rows)), (normal("other", rows), z | sparse)):
        digits = screen(*sides).values("vif_digits")
        assert {digits[name] for name in ("b", "c", "d", "f90", "t99")} == {1}
        assert digits["f120"] == digits["t100"] == min(most, 2)
        assert digits["a"] == digits["other"] == most


@pytest.mark.parametrize(
    ("vif", "shown"),
    [
        (1.5, 2),
        (20.1, None),
        *(pytest.param(*pair, marks=thorough) for pair in ((9.49, 9), (9.51, 10), (19.9, 20))),
    ],
)
def test_rounding_at_its_edges(vif, shown):
    a, b = np.tile([1, -1, 1, -1], 150), np.tile([1, 1, -1, -1], 150)
    job = screen({"a": a}, {"b": b + a * (vif - 1) ** 0.5}, max_vif=100)
    assert job.values("vif") == dict.fromkeys("ab", shown or job.result.vif_ceiling)
    assert (job["b"].marks, job.result.vif_ceiling) == ([] if shown else ["vif-over"], 20)


@pytest.mark.parametrize(("vif", "steps"), [(5.0004, []), (5.0006, ["b"])])
def test_selection_is_exact_though_one_digit_opens(vif, steps):
    a, b = np.tile([1, -1, 1, -1], 150), np.tile([1, 1, -1, -1], 150)
    job = screen({"a": a}, {"b": b + a * (vif - 1) ** 0.5})
    assert (job.steps, job["b"].vif) == (steps, 5)


def test_vif_alone_allows_sealed_and_refuses_the_others():
    assert screen(normal("a"), normal("b"), policy=ONLY_VIF).result.disclosed == ["vif"]
    for method, output in (("open", "correlation"), ("regression", "regression")):
        job = attempt("screen", normal("a"), normal("b"), policy=ONLY_VIF, method=method)
        for error in (job.result, job.answered):
            assert isinstance(error, RefusedError) and repr(output) in str(error)
            assert POOLING_ONLY in str(error)
        assert job.transcript.kinds("participant") == {"Hello", "Abort"}


def test_over_500_columns_are_refused_before_alignment():
    wide = normal(" ".join(f"x{i}" for i in range(500)), 300)
    job = attempt("screen", normal("a", 300), wide)
    assert isinstance(job.result, RefusedError)
    assert "501" in str(job.result) and "--columns" in str(job.result)
    assert "pad corrections" not in job.transcript.kinds("initiator")


@pytest.mark.parametrize("sender", ROLES)
@pytest.mark.parametrize(
    "step",
    [
        "masked values",
        "pad corrections",
        *(pytest.param(step, marks=thorough) for step in ("masked sums", "masked choices")),
    ],
)
def test_a_corrupted_share_ends_in_an_error(step, sender):
    steps = []

    def tamper(who, number, frame):
        turn, message = msgspec.msgpack.decode(frame)
        steps.append(message.get("step"))
        if (who, steps[-1]) == (sender, step) and "precision" in steps:
            message["data"] = bytes(byte ^ 5 for byte in message["data"])
        return [msgspec.msgpack.encode((turn, message))]

    job = attempt("screen", normal("a b"), normal("c d"), tamper=tamper)
    assert isinstance(job.result, LinkError) and "impossible" in str(job.result)


@thorough
def test_only_the_pivots_that_are_needed_open(opened):
    rng, ours, theirs = np.random.default_rng(0), normal("a b", 900), normal("c d", 900)
    theirs |= {
        "c": ours["a"] + 0.1 * theirs["c"],
        "twin": ours["b"],
        "t": rng.choice(list("xyz"), 900),
        **normal("e f", 900),
    }
    job = screen(ours, theirs, policy=ONLY_VIF)
    # The participant's five numbers and two dummies are centred and scaled. Of nine columns, eight
    # are added and one of those is removed. The pivots of the inverse open at the start and after
    # that drop, and never in a round that drops nothing. Last come the local VIFs.
    assert job.steps[0] == "twin" and len(job.steps) == 2
    assert len(opened) == (5 + 7 + 7) + (8 + 1) + (8 + 7) + (7 + 7)


def carriers(correlations, own, count):
    """The rows whose values add up to a rare flag's correlations, by greedy pursuit."""
    residual, found = correlations.copy(), set()
    for _ in range(count):
        scores = own.T @ residual / np.linalg.norm(own, axis=0)
        scores[list(found)] = -np.inf
        found.add(int(scores.argmax()))
        chosen = own[:, sorted(found)]
        residual = correlations - chosen @ np.linalg.lstsq(chosen, correlations, rcond=None)[0]
    return found if np.linalg.norm(residual) < 1e-6 else set()


def unit(columns):
    centred = columns - columns.mean(axis=-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def test_a_rare_flag_can_be_recovered_from_correlations_so_open_withholds_it():
    own = np.random.default_rng(5).standard_normal((50, 3000))
    flag, people = np.zeros(3000), {17, 400, 1234, 2999}
    flag[list(people)] = 1
    assert carriers(unit(own) @ unit(flag), unit(own), 4) == people

    ours = {f"x{i}": column for i, column in enumerate(own)}
    job = screen(ours, normal("common", 3000) | {"flag": flag}, method="open")
    assert "support" in job["flag"].not_assessed
    assert job.result.correlations.names == [*ours, "common"]
    assert len(job.transcript.payload("rounded correlations")) == 8 * 50
    assert carriers(np.array(job.result.correlations.matrix[-1][:50]), unit(own), 4) == set()


def subsets_near(weights, target):
    """The half-sized subsets whose sums are nearest, by meeting in the middle."""
    bits = (np.arange(1 << 15)[:, None] >> np.arange(15)) & 1
    left, right = bits @ weights[:15], bits @ weights[15:]
    order = np.argsort(right)
    at = np.searchsorted(right[order], target - left).clip(1, len(right) - 1)
    i, j = np.tile(np.arange(1 << 15), 2), order[np.concatenate([at - 1, at])]
    error = np.abs(left[i] + right[j] - target) + (bits[i].sum(1) + bits[j].sum(1) != 15)
    return [np.concatenate([bits[i[k]], bits[j[k]]]).tolist() for k in np.argsort(error)[:3]]


@pytest.mark.parametrize("is_blinded", [True, False])
def test_an_exact_pivot_is_a_subset_sum_so_sealed_blinds_it(is_blinded, opened, monkeypatch):
    """The initiator's column is non-zero in 30 rows, so a correlation sums their flags."""
    rng, own, flag = np.random.default_rng(2), np.zeros(300), np.arange(300) % 2.0
    secret = rng.permutation(flag[:30])
    flag[:30], own[:30] = secret, rng.standard_normal(30)
    own[:30] -= own[:30].mean()
    own *= np.sign(own @ flag)  # a pivot does not show the sign

    def recovered(pivot):
        target = np.sqrt(abs(1 - pivot)) * np.linalg.norm(flag - 0.5)
        return secret.tolist() in subsets_near(unit(own)[:30], target)

    assert recovered(1 - (unit(own) @ unit(flag)) ** 2)
    if not is_blinded:
        monkeypatch.setattr(pivots, "fresh_blinds", np.ones)
    job = screen({"own": own}, {"flag": flag}, match="shared")
    exact, seen = 1 - (unit(own) @ unit(flag)) ** 2, opened[0]
    assert (abs(seen - exact) > 1e-6) == is_blinded
    assert exact - 1e-8 <= seen <= exact * 2**16
    if is_blinded:
        assert not recovered(seen)
        assert not recovered(1 / job["flag"].vif)


def test_a_blind_is_the_product_of_two_that_are_log_uniform_over_eight_bits():
    bits = 2 * np.log2(pivots.fresh_blinds(32_000))
    expected = 250 * np.array([*range(1, 16, 2), *range(15, 0, -2)])
    assert np.all(np.abs(np.bincount(bits.astype(int)) - expected) < 4 * expected**0.5)
