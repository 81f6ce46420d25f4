import itertools
import re
from pathlib import Path

import msgspec
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import ROLES, attempt, normal, screen

from fedscreen.model.errors import LinkError, RefusedError
from fedscreen.mpc import shares, triple
from fedscreen.protocols import vif_sealed

ONLY_VIF = {"allow": ["vif"]}


@pytest.fixture
def opened(monkeypatch):
    """Every value that opens to the initiator, by step."""
    seen, original = {}, shares.Arithmetic.open_rounded

    def recording(self, x, bits, step):
        values = original(self, x, bits, step)
        if values is not None:
            seen.setdefault(step, []).extend(values)
        return values

    monkeypatch.setattr(shares.Arithmetic, "open_rounded", recording)
    return seen


def structure(seed, weight):
    """Correlated columns, a chain of near-dependencies, and an exact one with this weight."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((12, 700)) + rng.uniform(0, 1, (12, 3)) @ rng.standard_normal((3, 700))
    z /= z.std(axis=1, keepdims=True)
    order = rng.permutation(12)
    for earlier, later in itertools.pairwise(order[:4]):
        z[later] = z[earlier] + 10 ** rng.uniform(-2, -0.5) * z[later]
    z[order[4]] = z[order[5]] + weight * z[order[6]]
    return {f"x{i:02}": column for i, column in enumerate(z)}


@pytest.mark.parametrize("weight", [1, 0.3, 0.03, 0.003])
@settings(max_examples=5)
@given(st.integers(0, 10**6), st.integers(1, 11), st.sets(st.integers(0, 11), max_size=1))
def test_random_structures_against_plaintext(weight, seed, split, kept):
    columns, keep = structure(seed, weight), [f"x{i:02}" for i in kept]
    ours, theirs = dict(list(columns.items())[:split]), dict(list(columns.items())[split:])
    job = screen(ours, theirs, policy=ONLY_VIF, keep=keep)
    survivors = {f.name: columns[f.name] for f in job.result.features if f.kept}
    assert job.values("vif_final") == pytest.approx(oracle.vifs(survivors), abs=0.001, rel=0)
    assert all(vif < 5.003 for name, vif in job.values("vif_final").items() if name not in keep)
    # Noise divided by a tiny weight squared can hide a dependency, and another member then goes.
    if weight >= 0.3:
        assert job.steps == oracle.stepwise(columns, keep=keep)[0]


def test_survivors_stay_right_after_a_huge_pivot_is_dropped(opened):
    """The sign of the noise decides whether c counts as dependent; if not, its pivot is huge."""
    z = normal("a b c d e")
    ours = {"a": z["a"], "b": z["a"] + 0.003 * z["b"]}
    theirs = {"c": z["b"] + 0.003 * z["c"], "d": z["d"] + z["a"], "e": z["e"]}
    for _ in range(8):
        final = screen(ours, theirs).values("vif_final")
        survivors = {name: (ours | theirs)[name] for name in final}
        assert final == pytest.approx(oracle.vifs(survivors), abs=0.001)
    assert min(opened["blinded pivot"]) < -1e8


def test_the_triple_is_made_in_pieces_as_drops_need_it(monkeypatch):
    monkeypatch.setattr(triple, "PIECE", 5)
    columns = structure(3, 1)
    job = screen(dict(list(columns.items())[:6]), dict(list(columns.items())[6:]))
    assert job.steps == oracle.stepwise(columns)[0]


def test_vif_alone_allows_sealed_and_refuses_the_others():
    assert screen(normal("a"), normal("b"), policy=ONLY_VIF).result.disclosed == ["vif"]
    for method, output in (("open", "correlation"), ("regression", "regression")):
        job = attempt("screen", normal("a"), normal("b"), policy=ONLY_VIF, method=method)
        for error in (job.result, job.answered):
            assert isinstance(error, RefusedError) and repr(output) in str(error)
        assert job.transcript.kinds("participant") == {"Hello", "Abort"}


def test_the_traffic_is_announced_before_it_flows():
    job = screen(normal("a b c d e f g h i j k l"), normal("m n o p q r s t u v w x"))
    announced = next(re.search(r"about (\d+) MB", note) for note in job.notes if "Sealed" in note)
    alignment = sum(len(job.transcript.payload(step)) for step in ("code corrections", "tags"))
    actual = (len(job.transcript.everything()) - alignment) / 1e6
    assert int(announced[1]) == pytest.approx(actual, rel=0.05)


def test_over_500_columns_are_refused_before_alignment():
    wide = normal(" ".join(f"x{i}" for i in range(500)), 300)
    job = attempt("screen", normal("a", 300), wide)
    assert isinstance(job.result, RefusedError)
    assert "501" in str(job.result) and "--columns" in str(job.result)
    assert "base offer" not in job.transcript.kinds("initiator")


def test_dummies_count_towards_the_500():
    rng = np.random.default_rng(0)
    theirs = {f"t{i}": rng.choice([f"L{n}" for n in range(47)], 4000) for i in range(11)}
    job = attempt("screen", normal("a", 4000), theirs)
    assert "507" in str(job.result)
    assert isinstance(job.answered, RefusedError)


@pytest.mark.parametrize("sender", ROLES)
@pytest.mark.parametrize("step", ["masked values", "pad corrections", "masked sums"])
def test_a_corrupted_share_ends_in_an_error(step, sender):
    def tamper(who, number, frame):
        turn, message = msgspec.msgpack.decode(frame)
        if (who, message.get("step")) == (sender, step):
            message["data"] = bytes(byte ^ 5 for byte in message["data"])
        return [msgspec.msgpack.encode((turn, message))]

    job = attempt("screen", normal("a b"), normal("c d"), tamper=tamper)
    assert isinstance(job.result, LinkError) and "impossible" in str(job.result)


def documented_messages():
    page = (Path(__file__).parents[1] / "docs" / "security.md").read_text("utf-8")
    section = page.split("## The default job, message by message")[1].split("\n## ")[0]
    rows = re.findall(
        r"^\| (Initiator|Participant|Both|Neither) \| (.*?) \|", section, re.MULTILINE
    )
    table = {}
    for learner, names in rows:
        table.setdefault(learner, set()).update(re.findall("`(.*?)`", names))
    return table


def test_what_each_side_can_decode_is_what_the_docs_list(opened):
    rng, ours, theirs = np.random.default_rng(0), normal("a b", 900), normal("c d", 900)
    theirs |= {
        "c": ours["a"] + 0.1 * theirs["c"],
        "twin": ours["b"],
        "t": rng.choice(list("xyz"), 900),
    }
    job = screen(ours, theirs, policy=ONLY_VIF)
    documented = documented_messages()
    for learner, sender in (("Initiator", "participant"), ("Participant", "initiator")):
        seen = set()
        for message in job.transcript.messages(sender):
            fields = {f"{message['type']}.{key}" for key in message if key != "type"}
            seen |= {message["step"]} if "step" in message else fields
        assert seen - documented["Neither"] == documented[learner] | documented["Both"]
    assert documented["Neither"] <= job.transcript.kinds("initiator") | job.transcript.kinds(
        "participant"
    )

    # Seven columns are swept and one is dropped. Each opening of the inverse has the live
    # number columns' diagonal entries, and three entries for the two dummies.
    assert job.steps[0] == "twin" and len(job.steps) == 2
    counts = {step: len(values) for step, values in opened.items()}
    assert counts == {"blinded pivot": 7 + 1, "rounded inverse": (4 + 3) + (3 + 3)}
    local = np.frombuffer(job.transcript.payload("local VIFs"))
    assert not (local * 1024 % 1).any()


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
        monkeypatch.setattr(vif_sealed, "_fresh_blind", lambda: 0.0)
    job = screen({"own": own}, {"flag": flag})
    exact, seen = 1 - (unit(own) @ unit(flag)) ** 2, opened["blinded pivot"][1]
    assert (abs(seen - exact) > 1e-6) == is_blinded
    assert exact - 1e-8 <= seen <= exact * (1 + 2**-8) ** 2
    if is_blinded:
        assert not recovered(seen)
        assert not recovered(1 / job["flag"].vif)
