"""One `serve` for several partners, under the settings that are on disk."""

import errno
import logging
import re
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from lenders import STANDING, Market
from parties import Notes
from processes import wait_until

import fedscreen
from fedscreen import FedscreenError, InputError, RefusedError
from fedscreen.crypto import rlwe
from fedscreen.features import histograms
from fedscreen.jobs.stability import InitiatorAsking, ParticipantAnswers
from fedscreen.link import certificates, network
from fedscreen.party import service
from fedscreen.protocols import bin_counts
from fedscreen.protocols.vif import sealed
from fedscreen.report import log
from fedscreen.store import scratch
from fedscreen.tables import staging

POLICY = f"policy = {{ {STANDING} }}"
BOTH = ["a", "b"]


@pytest.fixture
def market(tmp_path, monkeypatch, real_secrets):
    monkeypatch.setattr(network, "PROOF_SECONDS", 2)
    found = Market(tmp_path.resolve())
    yield found
    found.vendor.stop()


@pytest.fixture
def readings(monkeypatch):
    """Each time that the vendor's data is copied to scratch."""
    found = []
    stage = staging.stage

    def counting(data, frame, *rest):
        if frame is None:
            found.append(data)
        return stage(data, frame, *rest)

    monkeypatch.setattr(staging, "stage", counting)
    return found


def start(channel):
    channel.send(InitiatorAsking(0, 0))
    return channel.receive(ParticipantAnswers)


def test_each_partner_has_its_own_columns_policy_and_quota_on_one_copy(market, readings):
    market.configure(first='columns = ["b"]\npolicy = { allow = ["stability"], max_jobs = 1 }')
    with market.serving():
        assert [market.ask("first"), market.ask("first")] == [["b"], "quota"]
        assert market.offer("second") == BOTH
        with pytest.raises(RefusedError, match="withholds 'vif'"):
            market.screen("first")
    assert len(readings) == 1 and not market.copies()
    assert not rlwe.public_spectra.cache_info().currsize
    assert market.jobs_left() == {"first": 0, "second": 99}
    assert all(re.match(r"\[(first|second)\] ", note) for note in market.notes)


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        ("policy = { allow = [], max_jobs = 9 }", "withheld"),
        ('policy = { allow = ["stability"], expires = 2020-01-01 }', "expired"),
        (f'columns = ["a"]\n{POLICY}', ["a"]),
        (None, "unpinned"),
    ],
    ids=["allow", "expires", "column", "partner"],
)
def test_consent_is_withdrawn_with_no_restart(lines, outcome, market, readings):
    with market.serving():
        assert market.offer("first") == BOTH
        market.configure(first=lines)
        assert [market.offer("first"), market.offer("second")] == [outcome, BOTH]
    assert len(readings) == 1


@pytest.mark.parametrize(
    "content", [certificates.generate("first")[1], b"torn"], ids=["replaced", "unreadable"]
)
def test_a_certificate_shuts_out_only_its_own_partner_until_it_is_back(content, market):
    with market.serving():
        (market.vendor.folder / "first.crt").write_bytes(content)
        assert [market.offer("first"), market.offer("second")] == ["unpinned", BOTH]
        market.install("first")
        assert market.offer("first") == BOTH
    assert market.said("Refused a connection from 127.0.0.1: its certificate is not pinned here")
    assert len(market.said("[first] " + str(market.vendor.folder))) == (content == b"torn")


def test_settings_that_cannot_be_read_refuse_jobs_until_they_can(market):
    with market.serving():
        market.toml.write_text("[link")
        assert market.offer("first") == "input"
        market.configure()
        assert market.offer("first") == BOTH
    assert market.said("is not valid TOML")


def test_a_job_that_waits_to_start_does_not_keep_its_consent(market):
    with market.serving(), market.stalled("first") as (first, _):
        market.configure(first="policy = { allow = [], max_jobs = 99 }")
        with pytest.raises(RefusedError, match="settings changed"):
            start(first)
    assert market.jobs_left()["first"] == 99


def test_a_partner_that_stalls_keeps_its_copy_and_holds_up_nobody(market, readings):
    with market.serving():
        with market.stalled("first") as (first, _):
            market.publish(market.table.drop(columns="b"))
            assert market.ask("second") == ["a"]
            wait_until(lambda: len(market.copies()) == 3)  # both versions, and the first's job
            assert start(first).sizes
            assert market.offer("second") == ["a"]
        wait_until(lambda: len(market.copies()) == 1)
    assert len(readings) == 2
    assert len(market.said("[second] Listed columns are MISSING from data.parquet")) == 2


def test_a_partner_that_stalls_takes_no_place_under_jobs(market):
    with market.serving(jobs=1) as running, market.stalled("first"):
        assert market.ask("second") == BOTH
        assert len(running.result(60)) == 1


def test_without_a_standing_approval_each_partner_gets_one_job(market):
    market.configure(**dict.fromkeys(market.partners, 'policy = { allow = ["stability"] }'))
    with market.serving() as running:
        assert [market.ask(name) for name in ("first", "first", "second")] == [BOTH, "quota", BOTH]
        assert len(running.result(60)) == 2


@pytest.mark.thorough
def test_an_offer_names_what_has_vanished_and_nothing_of_another_partner(market):
    market.publish(market.table.assign(c=market.table.a**2, of_first=1, lost_by_first=0.5))
    market.configure(
        first=f'columns = ["a", "of_first", "lost_by_first"]\n{POLICY}',
        second=f'columns = ["b", "c"]\n{POLICY}',
    )
    with market.serving():
        market.publish(market.table.assign(of_first=1))
        result = market.screen("second")
    assert [(column.name, column.reason) for column in result.left_out] == [("c", "absent")]
    assert "first" not in repr(result) and "'a'" not in repr(result.features)


def test_a_fault_in_one_partners_columns_fails_no_other(market):
    market.configure(first=f'columns = ["id"]\n{POLICY}')
    with market.serving():
        assert [market.offer(name) for name in ("first", "second")] == ["input", BOTH]
    assert market.said("[first] 'id' is the ID")


def test_at_start_a_fault_that_leaves_no_partner_is_an_error(market):
    market.publish(market.table.drop(columns="b"))
    with market.serving() as running, pytest.raises(InputError, match="has no column 'b'"):
        running.result()


def test_two_partners_cannot_share_a_certificate(market):
    shutil.copy(market.vendor.folder / "first.crt", market.vendor.folder / "second.crt")
    with pytest.raises(InputError, match="'first' and 'second' have the same certificate"):
        fedscreen.serve(market.toml)


def test_scratch_can_be_lost_between_jobs_or_during_one_at_no_cost(market):
    with market.serving():
        shutil.rmtree(market.vendor.scratch)
        with market.stalled("first") as (first, _):
            for folder in market.copies():
                shutil.rmtree(folder)
            with pytest.raises(FedscreenError, match="failed on its own machine"):
                start(first)
        assert market.ask("first") == BOTH
    assert market.said("was lost, so it is read again") and market.said("lost during the job")
    assert market.jobs_left()["first"] == 98


def test_a_full_disk_is_named_and_costs_no_job(market, monkeypatch):
    def full(periods, rows, folder):
        with scratch.writing_to(folder):
            raise OSError(errno.ENOSPC, "No space left on device")

    with market.serving(jobs=1) as running:
        with monkeypatch.context() as patch:
            patch.setattr(histograms, "group", full)
            assert market.ask("first") == "failed"
        assert market.ask("first") == BOTH and len(running.result(60)) == 1
    assert market.said(f"No space left on device ({market.vendor.scratch}")


def test_a_database_is_read_for_each_job_that_is_allowed(market, readings):
    def store(table):
        with closing(sqlite3.connect(market.vendor.folder / "loans.db")) as database:
            table.to_sql("loans", database, if_exists="replace", index=False)

    store(market.table)
    market.configure(
        data='path = "sqlite:///loans.db"\nquery = "SELECT * FROM loans"',
        second="policy = { allow = [], max_jobs = 1 }",
    )
    with market.serving():
        store(market.table.drop(columns="b"))
        assert [market.offer("first"), market.offer("second")] == [["a"], "withheld"]
        wait_until(lambda: not market.copies())
    assert len(readings) == 2


def test_both_sides_warn_a_month_before_a_certificate_expires(market, monkeypatch):
    later = certificates.now() + timedelta(days=3 * 365 - 20)
    monkeypatch.setattr(certificates, "now", lambda: later)
    heard = Notes()
    with market.serving():
        fedscreen.stability(market.baseline, config=market.config("first"), observer=heard)
    assert sum(".crt expires on" in note for note in heard) == 2
    assert len(market.said("first.crt expires on")) == 2  # at the start, and at its job
    assert len(market.said("second.crt expires on")) == 1


def test_a_serve_that_dials_out_follows_its_settings_too(market):
    market.lenders["first"].configure(f'listen = "{market.address}"')

    def configure(**changes):
        market.configure(second=None, **changes)
        market.toml.write_text(market.toml.read_text().replace("listen", "connect"))

    configure()
    with market.serving(jobs=1) as running:
        configure(first="policy = { allow = [] }")
        assert market.offer("first") == "withheld"
        configure(first=POLICY)
        assert market.ask("first") == BOTH and len(running.result(60)) == 1


def test_an_initiator_takes_no_list_of_partners(market):
    with pytest.raises(InputError, match="A job has one partner"):
        fedscreen.stability(market.baseline, config=market.toml)


def test_lines_go_through_logging_with_the_partners_name_and_as_text(caplog):
    with caplog.at_level(logging.INFO), log.observer() as observer:
        observer.about("First").warn("100%s\nforged \x1b[2J")
    ((name, level, message),) = caplog.record_tuples
    assert (name, level) == ("fedscreen", logging.WARNING)
    assert message.startswith("[First] 100%s") and message.isprintable()


@pytest.mark.thorough
@pytest.mark.parametrize(("is_busy", "code"), [(False, 0), (True, 130)])
def test_sigterm(is_busy, code, market):
    vendor = market.vendor.start("serve", "vendor.toml")
    wait_until(lambda: "Listening" in vendor.output)
    if is_busy:
        with market.stalled("first") as (first, _):
            vendor.process.send_signal(signal.SIGTERM)
            with pytest.raises(FedscreenError, match="it was interrupted"):
                first.receive(ParticipantAnswers)
    else:
        assert market.ask("first") == BOTH
        wait_until(lambda: "Answered" in vendor.output)
        vendor.process.send_signal(signal.SIGTERM)
    assert vendor.finish() == code
    assert re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ INFO \[first\] ", vendor.output)
    vendor.assert_nothing_is_left()


@pytest.mark.parametrize(("step", "jobs_left"), [("bins", 99), ("counts", 98)])
def test_this_sides_fault_is_free_until_a_count_has_left(step, jobs_left, market, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(
        *{"bins": (bin_counts, "BinHolder"), "counts": (sealed, "participate")}[step], fail
    )
    market.configure(first='policy = { allow = ["vif", "bin-counts"], max_jobs = 99 }')
    ours = market.table.assign(y=market.table.a > 0)[["id", "y"]]
    with market.serving():
        with pytest.raises(FedscreenError, match="failed on its own machine"):
            fedscreen.screen(ours, id="id", label="y", config=market.config("first"))
        wait_until(lambda: market.said("No space left"))
    assert market.jobs_left()["first"] == jobs_left


def test_a_partner_added_since_the_last_call_is_told_of_broken_settings(market, monkeypatch):
    monkeypatch.setattr(service, "_LOOK_SECONDS", 0.02)
    lines = market.partners["second"]
    market.configure(second=None)
    with market.serving():
        market.configure(second=lines, first='columns = ["a"]')
        (market.vendor.folder / "first.crt").write_text("torn")
        wait_until(lambda: market.said("Meanwhile this partner cannot connect"))
        market.configure(first="policy = { max_job = 5 }")
        assert market.offer("second") == "input"
    assert market.said("in table 1 of [[partners]]")


def test_status_finds_that_the_data_is_gone(market):
    (market.vendor.folder / "data.parquet").unlink()
    assert all("data.parquet" in one.faults[0] for one in fedscreen.status(market.toml).partners)
