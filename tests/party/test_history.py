"""The history, and the alarms that depend on it, on results that are written out here."""

from datetime import date

import msgspec
import pytest

from fedscreen import InputError
from fedscreen.config.settings import Job
from fedscreen.party import monitoring, quota
from fedscreen.party.history import History, Scope
from fedscreen.results.drift import Drift
from fedscreen.results.records import Stability
from fedscreen.store import durable

SCOPE = Scope(reference="abc", partner="vendor", period="month", comparison="fixed")
STABLE = (0.01, "stable")
SHIFTED = (0.9, "shifted")
SMALL = (0.02, "small-sample")


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history.json", SCOPE)


def measured(months, error=0.0, on="2024-07-03"):
    """A result with one feature, from its PSI and band in each month of 2024 and after."""
    periods = {
        f"{2024 + (month - 1) // 12}-{(month - 1) % 12 + 1:02}": reading
        for month, reading in months.items()
    }
    income = Drift(
        name="income",
        psi=0.01,
        band="stable",
        periods={name: psi for name, (psi, _) in periods.items()},
        period_bands={name: band for name, (_, band) in periods.items()},
        period_errors=dict.fromkeys(periods, error),
    )
    return Stability(
        disclosed=["stability"],
        finished=f"{on}T06:00:00+00:00",
        features=[income],
        periods=list(periods),
        small_periods=[name for name, reading in periods.items() if reading == SMALL],
    )


@pytest.fixture
def judged(history, monkeypatch):
    def run(months, on="2024-07-03"):
        monkeypatch.setattr(quota, "today", lambda: date.fromisoformat(on))
        result = measured(months, on=on)
        monitoring.judge(result, Job(fail_on="shifted"), history)
        return result

    return run


def test_it_gathers_periods_and_a_rerun_replaces_its_own(history):
    history.add(measured({3: SMALL, 4: SHIFTED}))
    last = measured({4: STABLE, 5: STABLE})
    history.add(last)
    assert last.periods == history.periods() == ["2024-03", "2024-04", "2024-05"]
    assert last.small_periods == ["2024-03"]
    assert list(last.features[0].period_bands.values()) == ["small-sample", "stable", "stable"]


@pytest.mark.parametrize(
    ("months", "error", "news"),
    [
        ({3: (0.02, "stable")}, 0, set()),
        ({3: STABLE, 4: STABLE}, 0, {"2024-04"}),
        ({3: (0.11, "watch")}, 0.01, {"2024-03"}),
        ({3: (0.11, "watch")}, 0.02, set()),
        ({3: SMALL}, 0.02, {"2024-03"}),
    ],
)
def test_news_is_a_new_period_or_a_verdict_that_moved_beyond_noise(months, error, news, history):
    assert history.add(measured({3: STABLE}, error)) == set()
    assert history.add(measured(months, error)) == news


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reference": "xyz"}, "another baseline"),
        ({"partner": "other"}, "another partner"),
        ({"period": "quarter"}, "another --period"),
        ({"comparison": "same-period"}, "another --baseline"),
    ],
)
def test_a_history_of_another_scope_is_refused(change, words, history):
    history.add(measured({3: STABLE}))
    with pytest.raises(InputError, match=words):
        History(history.path, msgspec.structs.replace(SCOPE, **change)).check()


def test_a_failure_to_write_is_put_in_the_result(history, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    history.add(measured({3: STABLE}))
    monkeypatch.setattr(durable, "write_json", fail)
    result = measured({4: STABLE})
    assert history.add(result) == {"2024-04"}
    assert "No space left" in result.history_fault and result.periods == ["2024-03", "2024-04"]


@pytest.mark.parametrize(
    ("earlier", "months", "alarms"),
    [
        ({}, {5: SHIFTED, 6: STABLE}, []),
        ({}, {6: SHIFTED, 7: STABLE}, ["income"]),
        ({4: STABLE}, {5: SHIFTED, 6: STABLE}, ["income"]),
        ({5: STABLE, 6: STABLE}, {5: SHIFTED}, ["income"]),
        ({4: SHIFTED}, {4: SHIFTED, 5: STABLE}, []),
        ({}, {6: SHIFTED, 30: STABLE}, ["income"]),
    ],
)
def test_a_shift_cannot_hide_behind_the_latest_period(earlier, months, alarms, judged):
    if earlier:
        judged(earlier)
    assert judged(months).alarms == alarms


@pytest.mark.parametrize(
    ("months", "alarms"),
    [
        ({5: STABLE, 6: STABLE, 7: SMALL}, []),
        ({4: STABLE, 5: STABLE}, ["stale"]),
        ({5: STABLE, 7: STABLE}, ["stale"]),
        ({7: STABLE}, ["stale"]),
        ({5: STABLE, 6: SMALL}, ["small"]),
        ({6: STABLE, 30: STABLE}, ["future"]),
    ],
)
def test_a_broken_feed_is_an_alarm(months, alarms, judged, history):
    assert judged({4: STABLE, 5: STABLE}).feed_alarms == []
    assert judged(months).feed_alarms == alarms
    assert max(history.periods()) <= "2024-07"


def test_a_month_that_gained_no_row_after_an_early_run_is_stale(judged):
    assert judged({5: STABLE, 6: STABLE}, on="2024-06-03").feed_alarms == []
    for day in ("2024-07-03", "2024-07-04"):
        assert judged({5: STABLE, 6: STABLE}, on=day).feed_alarms == ["stale"]
    for day in ("2024-07-05", "2024-07-06"):
        assert judged({5: STABLE, 6: (0.02, "stable")}, on=day).feed_alarms == []


def test_it_follows_a_partner_from_one_certificate_to_another(history):
    def under(*aliases):
        scope = msgspec.structs.replace(SCOPE, partner=aliases[0])
        return History(history.path, scope, frozenset(aliases))

    history.add(measured({3: STABLE}))
    with pytest.raises(InputError, match=r"another partner.*`formerly vendor`"):
        under("new").check()
    under("vendor", "new").add(measured({4: STABLE}))
    assert under("new").periods() == ["2024-03", "2024-04"]
