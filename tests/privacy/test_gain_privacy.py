"""What each side can read in `evaluate`. Each recovery works only with its rule off."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from dealing import private
from gain import BY_PART, Pooled
from oracle import looks_uniform
from parties import evaluate, normal, protocol
from readings import assert_alike
from scipy.special import expit
from views import BANKS, participants_view, protected, send_the_bitmap

from fedscreen.errors import RefusedError
from fedscreen.features import entry, newton
from fedscreen.mpc.shares import Arithmetic
from fedscreen.privacy.noise import Noise
from fedscreen.privacy.promise import Promise
from fedscreen.protocols.gain import forward
from fedscreen.results.chosen import leading


@protected
def test_the_participants_view_is_the_same_whoever_matched_and_is_held_out(
    is_protected, tmp_path, monkeypatch
):
    if not is_protected:
        send_the_bitmap(monkeypatch)
    no_held_bads = BANKS[0].assign(y=lambda t: np.where((t.id < 1000) & (t.id % 3 == 0), 0, t.y))
    banks = [
        bank.assign(part=bank.id % (3 + i % 2) == 0)
        for i, bank in enumerate([BANKS[0], BANKS[1], no_held_bads])
    ]
    banks = banks if is_protected else banks[:2]
    jobs, views = zip(
        *(participants_view(b, tmp_path, "evaluate", holdout_where="part=true") for b in banks),
        strict=True,
    )
    first, second = (job.result.gain.models[-1].features for job in jobs[:2])
    assert first != second
    if is_protected:
        assert isinstance(jobs[2].result, RefusedError)
        assert "held-out part of the match" in str(jobs[2].result)
    assert all(view == views[0] for view in views) == is_protected
    for step in (
        "ciphertexts",
        "table ciphertexts",
        "reply polynomials",
        "masked sums",
        "masked scores",
    ):
        assert looks_uniform(jobs[0].transcript.payload(step, "initiator")), step
    assert looks_uniform(jobs[0].transcript.payload("moved scores"))


def flags_and_label(seed, rows, person, share=0.1):
    rng = np.random.default_rng(seed)
    flags = rng.random((3, rows)) < share
    flags[:, person] = np.roll([1, 0, seed % 2], seed)
    return flags, rng.random(rows) < expit(-1.8 + np.array([2.2, 2, 1.8]) @ flags)


@protected
@pytest.mark.parametrize("runs", [1, pytest.param(4, marks=pytest.mark.thorough)])
def test_an_own_column_that_rests_on_three_people(runs, is_protected, monkeypatch):
    """If two are known, what each flag changes in its coefficient is the third's flag."""
    if not is_protected:
        monkeypatch.setattr(entry, "_PEOPLE_IN_A_UNIT", 0)
    seen, changes = [], forward.Forward.own_changes

    def recorded(self, *arguments):
        found = changes(self, *arguments)
        seen.extend(found[1:2] if self._session.initiating else ())
        return found

    monkeypatch.setattr(forward.Forward, "own_changes", recorded)
    readings, truth, row = [], [], np.arange(2500)
    for seed in range(runs):
        flags, y = flags_and_label(seed, 2500, 200)
        flags[:, 201:203], y[:203] = False, row[:203] % 2
        vendor = pd.DataFrame(flags.T * 1).add_prefix("f").assign(id=row)[200:]
        bank = {"id": row, "y": y, "s": row < 203, "part": np.where(row < 1700, "train", "test")}
        job = evaluate(bank, vendor, **BY_PART, sizes=[1, 2, 3])
        sizes = list(dict.fromkeys([len(leading(job.result).features), 1, 2, 3]))
        readings += [*-np.diff([0, *np.array(seen[-3:])[np.argsort(sizes)]])]
        truth += [flags[int(name[1]), 200] for name in job.result.gain.models[-1].features]
    assert_alike(readings, truth, is_protected)


@protected
@pytest.mark.parametrize("runs", [1, pytest.param(3, marks=pytest.mark.thorough)])
def test_an_own_column_that_is_the_label_for_all_but_one_person(runs, is_protected, monkeypatch):
    """The slope is then that person's, so a flag enters if they carry it."""
    if not is_protected:
        monkeypatch.setattr(newton, "_MOST_RESIDUAL", 1)
    readings, truth, row = [], [], np.arange(6000)
    for seed in range(runs):
        flags, y = flags_and_label(seed, 6000, 0, 0.012)
        y[0] = True
        bank = {
            "id": row,
            "y": y,
            "s": np.where(row < 5000, y & (row > 0), row % 2) * 1.0,
            "part": np.where(row < 5000, "train", "test"),
        }
        job = evaluate(
            bank,
            pd.DataFrame(flags.T * 1).add_prefix("f").assign(id=row),
            **BY_PART,
            sizes=1,
        )
        readings += [job[f"f{i}"].entry is not None for i in range(3)]
        truth += [*flags[:, 0]]
    assert_alike(np.array(readings, float), truth, is_protected)


def test_two_own_columns_that_differ_in_one_person_adjust_as_one(monkeypatch):
    steps, prepare = [], newton.prepare
    monkeypatch.setattr(newton, "prepare", lambda *a: steps.append(prepare(*a)) or steps[-1])
    (flags, y), row = flags_and_label(0, 1500, 0), np.arange(1500)
    old = y ^ (row % 3 == 0)
    bank = {
        "id": row,
        "y": y,
        "old": old,
        "twin": old ^ (row == 0),
        "part": np.where(row < 1000, "train", "test"),
    }
    evaluate(bank, {"id": row, "f": flags[0]}, **BY_PART)
    assert np.count_nonzero(steps[0].peaks) == 2 and steps[0].peaks.max() < 0.1


@pytest.mark.thorough
def test_the_participant_sees_only_how_many_bundles_and_segments_there_are(tmp_path):
    bank = BANKS[0].assign(part=BANKS[0].id % 2 == 0)
    halves = bank.assign(branch=np.where(bank.id % 4 < 2, "north", "south"))
    lopsided = bank.assign(branch=np.where(bank.id < 9, "staff", "public"))
    asked = [
        (halves, ["first=a,b", "second=a"]),
        (lopsided, ["another=c", "and one more=d,plan,sparse"]),
        (halves, ["first=a,b"]),
    ]
    options = {"holdout_where": "part=true", "segment": "branch", "time": None, "sizes": 1}
    jobs, views = zip(
        *(
            participants_view(b, tmp_path, "evaluate", **options, bundle=named)
            for b, named in asked
        ),
        strict=True,
    )
    gains = [job.result.gain for job in jobs[:2]]
    assert [[len(bundle.features) for bundle in g.bundles] for g in gains] == [[1, 0], [0, 0]]
    assert [sum(segment.gain is not None for segment in g.segments) for g in gains] == [2, 1]
    assert views[0] == views[1] != views[2]


@pytest.mark.thorough
def test_the_rounds_do_not_tell_which_bundle_had_many_features(monkeypatch):
    monkeypatch.setattr(forward, "_WIDE", 0)  # so that each has a triple of its own
    names = list("abcdefghij")
    vendor = pd.DataFrame(normal(" ".join([*names, "own", "luck"]), 4000)).assign(id=range(4000))
    bank = vendor[["id", "own"]].assign(
        y=vendor[names].sum(axis=1) + vendor.own + vendor.luck > 1,
        part=np.where(vendor.id % 4, "train", "test"),
    )
    vendor = vendor[["id", *names]]
    pooled = Pooled(bank, vendor)
    views = []
    for asked in ({"x": names, "y": names[:2]}, {"x": names[:2], "y": names}):
        job = evaluate(bank, vendor, **BY_PART, bundle=asked, sizes=1)
        views.append([(m["type"], m.get("shape")) for m in job.transcript.messages("initiator")])
        for bundle in job.result.gain.bundles:
            alone = pooled.among(bundle.offered, len(bundle.offered))
            assert bundle.features == alone.order and len(alone.order) == len(bundle.offered)
            assert bundle.gain == pytest.approx(alone.measures(len(alone.order)).gain, abs=0.002)
    assert views[0] == views[1]


@protected
@pytest.mark.thorough
def test_bundles_and_segments_that_each_hold_the_one_bad_who_can_move(is_protected, monkeypatch):
    """All 15 further AUCs move by one step with that person, so their mean is the best reading."""
    if not is_protected:
        monkeypatch.setattr(Promise, "further_noise", Promise.headline_noise)
    rng = np.random.default_rng(0)
    row = np.arange(2402)
    x = np.where(row < 2000, rng.integers(0, 3, len(row)), 1)
    score = rng.standard_normal(len(row))
    y = np.where(row < 2000, rng.random(len(row)) < expit(1.5 * x + score - 2), row < 2100)
    score[2000:] = [-1, *[2] * 59, *[-2] * 40, *[-1] * 302]
    bank = {"y": y, "s": score, "held": row >= 2000} | dict.fromkeys("tuv", row < 2400)
    junk = {f"junk{i}": row * 0 for i in range(12)}
    options = {"label": "y", "holdout_where": "held=true", "keep": "x", "sizes": 1}
    bundles = {name: ["x", name] for name in junk}

    def auc(value):
        x[2000] = value
        return evaluate(bank, {"x": x}, **options).result.gain.models[0].auc

    step = auc(2) - auc(0)
    found = evaluate(
        bank, {"x": x} | junk, **options, bundle=bundles, segment=list("tuv"), exact=False
    ).result.gain
    in_segments = [segment.auc for segment in found.segments if segment.auc]
    readings = [*in_segments, *(bundle.auc for bundle in found.bundles)]
    assert step == pytest.approx(0.01, abs=0.002) and len(set(in_segments)) == 3
    error = np.std(readings, ddof=1) / len(readings) ** 0.5
    chance = NormalDist().cdf(step / error / 2)
    assert chance <= 0.7 if is_protected else chance > 0.8


def carriers_read(monkeypatch, flags, y, own, bundles):
    """The errors in a lone flag's count among the curvature rows, for each model that has one.

    One reading is from its χ² and coefficient, and one from its coefficient and exact slope, which
    follows from knowing everyone else.
    """
    errors = []
    open_model = entry.Selector.open_model
    prepare = newton.prepare
    training = []

    def reading(self, entries, size):
        model = open_model(self, entries, size)
        step = self.step
        rows = step.curvature_rows
        if len(model.coefficients) == 1:
            ((f, coefficient),) = model.coefficients.items()
            jump = coefficient * np.ptp(self.tables[f].woes)
            residual = step.columns[:, :][-1] * step.residual_length
            slope = residual @ flags[f, training[0].rows()]
            squares = np.array([entries.columns[f] / jump**2, slope / jump]) / step.row_weight
            half = rows.count / 2
            carriers = half - np.sqrt(np.maximum(half**2 - rows.count * squares, 0))
            errors.append(carriers - flags[f, rows.rows()].sum())
        return model

    monkeypatch.setattr(entry.Selector, "open_model", reading)
    monkeypatch.setattr(newton, "prepare", lambda *a: training.append(a[2]) or prepare(*a))
    row = np.arange(len(y))
    bank = {"id": row, "y": y, "own": own, "part": np.where(row < 9_000, "train", "test")}
    vendor = pd.DataFrame(flags.T * 1).add_prefix("f").assign(id=row)
    evaluate(bank, vendor, **BY_PART, exact=False, sizes=1, bundle=bundles)
    return np.array(errors)


@pytest.mark.thorough
@pytest.mark.parametrize("removed", [None, "_blurred", "_growth"])
def test_a_models_figures_do_not_count_a_rare_flags_carriers(removed, monkeypatch):
    """Nine in ten carriers are bad, so that a flag's slope is five times its curvature rows."""
    # Each bundle stands for a job's headline, so the further models' larger draws are left out.
    monkeypatch.setattr("fedscreen.features.gain.Forward", lambda *a: forward.Forward(*a[:-1], 1))
    if removed == "_blurred":
        monkeypatch.setattr(forward.Forward, removed, lambda self, x, deviations: x)
    if removed == "_growth":
        monkeypatch.setattr(
            forward.Forward, removed, lambda self, _: self._arithmetic.constant([1])
        )
    rng = np.random.default_rng(0)
    own = rng.standard_normal(12_000)
    is_fraud = rng.random(len(own)) < 0.022
    y = rng.random(len(own)) < np.where(is_fraud, 0.9, expit(-6 + 3 * own))
    flags = is_fraud & (rng.random((12, len(own))) < 0.8)
    errors = carriers_read(monkeypatch, flags, y, own, {f"b{i}": [f"f{i}"] for i in range(12)})
    best = errors.std(axis=0).min()  # which on a count is 3
    assert len(errors) >= 12 and (best < 1 if removed else best > 2)


@pytest.mark.parametrize("further", [1, 9])
def test_further_models_draw_so_much_more_that_their_average_is_no_better(further):
    def drawn(session):
        arithmetic = session.once(Arithmetic)
        one = arithmetic.constant([[1]])
        noise = private(session, Noise(3, bytes(32)), "participant")
        unit = private(session, np.ones(1))
        selector = forward.Forward(session, one, one, one[0], noise, unit, unit, further)
        ones = arithmetic.constant(np.ones(300))
        return [selector._blurred(ones * 0, ones) for _ in range(2 + further)]

    ours, theirs = protocol(drawn)
    draws = np.array([a.opened_with(b._residues) for a, b in zip(ours, theirs, strict=True)])
    assert [*draws[:2].std(axis=1), draws[2:].mean(axis=0).std()] == pytest.approx(
        [1] * 3, rel=0.15
    )


@protected
def test_many_models_own_changes_do_not_count_a_flags_carriers(is_protected, monkeypatch):
    """Each model rounds the same counts to eights of people, but at bounds of its own."""
    if not is_protected:
        monkeypatch.setattr(forward.Forward, "_cross_noise", lambda self, cross, *_: cross * 0)
    rng = np.random.default_rng(0)
    carriers = rng.integers(40, 200, 24)  # as if in the rows of each own column
    person = 1 / 1024  # what one adds to an entry of the matrix

    def counts_read(session):
        arithmetic = session.once(Arithmetic)
        one = arithmetic.constant([[1]])
        cross = arithmetic.constant([carriers * person])
        noise = private(session, Noise(3, bytes(32)), "participant")
        span = private(session, np.array([0.5]))
        peaks = private(session, np.full(len(carriers), 2 * person))
        selector = forward.Forward(session, one, cross, one[0], noise, span, peaks, 12)
        scales = np.full(len(carriers), forward.FINEST_COEFFICIENT / (8 * person))
        readings = []
        for coefficient in np.linspace(1, 1.4, 13):
            asked = (private(session, x) for x in (np.array([coefficient]), scales))
            changes = selector.own_changes(*asked)
            readings.append(session.initiating and -changes / coefficient / person)
        return readings

    error = (np.mean(protocol(counts_read)[0], axis=0) - carriers).std()
    assert 2 < error < 4 if is_protected else error < 1
