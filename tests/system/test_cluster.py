"""The same job on a real Dask cluster of separate processes."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import gain
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, Security
from gain import BY_PART, assert_agrees, people
from joining import among_strangers
from parties import evaluate, normal, screen
from processes import free_port

from fedscreen.config.settings import Compute
from fedscreen.crypto.ring import N
from fedscreen.errors import InputError
from fedscreen.mpc import product
from fedscreen.protocols.match import alignment
from fedscreen.store import pool
from fedscreen.store.scratch import store

pytestmark = pytest.mark.thorough

ROWS = 6 * N
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
}


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(n_workers=2, **LOOPBACK) as running,
        Client(running, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "PARTITION_IDS", 5000)
    monkeypatch.setattr(product, "_CHUNK_BLOCKS", 1)
    rng, ours, theirs = np.random.default_rng(0), normal("a b", ROWS), normal("c d", ROWS)
    theirs |= {"c": ours["a"] + 0.2 * theirs["c"], "t": rng.choice(["x", "y", "z"], ROWS)}
    ours |= {
        "y": ours["a"] + theirs["d"] + rng.standard_normal(ROWS) > 1,
        "day": rng.choice(["2024-01-01", "2024-02-01"], ROWS),
    }
    pd.DataFrame(ours | {"id": range(ROWS)}).to_parquet(tmp_path / "bank.parquet")
    (tmp_path / "vendor").mkdir()
    pd.DataFrame(theirs | {"id": range(ROWS)})[2000:].to_parquet(
        tmp_path / "vendor", partition_cols=["t"], index=False
    )

    def run(ours=None, theirs=None, **options):
        files = tmp_path / "bank.parquet", tmp_path / "vendor"
        return screen(
            *files,
            label="y",
            time="day",
            min_iv=0,
            scheduler=ours,
            peer={"scheduler": theirs},
            **options,
        )

    return run


def assert_same(found, local):
    assert (found.result.matched_rows, found.steps) == (ROWS - 2000, local.steps)
    assert (found.values("iv"), found.values("psi")) == (local.values("iv"), local.values("psi"))
    assert found.values("vif") == pytest.approx(local.values("vif"), abs=0.001)
    assert len(found.transcript.payload("ciphertexts")) == len(
        local.transcript.payload("ciphertexts")
    )


@pytest.mark.parametrize("role", ["ours", "theirs"])
def test_either_party_on_a_cluster_gets_the_local_result(role, cluster, job):
    def tasks():
        return cluster.run_on_scheduler(
            lambda dask_scheduler: {
                name: sum(p.state_counts.values())
                for name, p in dask_scheduler.task_prefixes.items()
            }
        )

    before = tasks()
    assert_same(job(**{role: cluster.scheduler.address}), job())
    ran = {name.strip("_") for name, count in tasks().items() if count > before.get(name, 0)}
    assert {"digest_chunk", "encode" if role == "ours" else "tag", "encrypt", "evaluate"} <= ran


@pytest.mark.parametrize("step", [b"code corrections", b"ciphertexts"])
def test_a_worker_killed_mid_job_changes_nothing(step, cluster, job):
    cluster.wait_for_workers(2)
    victims, seen = [min(cluster.run(os.getpid).values())], []

    def tamper(sender, number, frame):
        seen.extend([number] if step in frame[:60] else [])
        if len(seen) == 2 and victims:
            worker = psutil.Process(victims.pop())
            assert worker in psutil.Process().children(recursive=True)
            worker.kill()
        return [frame]

    address = cluster.scheduler.address
    assert_same(job(address, address, tamper=tamper), job())
    assert not victims


def test_a_cluster_under_tls(tmp_path, job):
    security = Security.temporary()
    for name, pem in (("ca", security.tls_ca_file), ("key", security.tls_client_key)):
        (tmp_path / name).write_text(pem)
    files = {
        "scheduler_ca": tmp_path / "ca",
        "scheduler_certificate": tmp_path / "ca",
        "scheduler_key": tmp_path / "key",
    }
    with LocalCluster(n_workers=1, security=security, protocol="tls://", **LOOPBACK) as running:
        assert_same(job(running.scheduler_address, **files), job())


def test_the_gain_under_cover_with_both_parties_on_a_cluster(cluster):
    bank, vendor = people()
    address = cluster.scheduler.address
    job = evaluate(
        bank, vendor, **BY_PART, match="cover", scheduler=address, peer={"scheduler": address}
    )
    assert_agrees(job.result, gain.Pooled(bank, vendor))


def test_the_join_with_both_parties_on_a_cluster(cluster):
    bank, vendor = people(6_000)
    vendor = among_strangers(vendor, 12)
    address = cluster.scheduler.address
    job = evaluate(bank, vendor, **BY_PART, scheduler=address, peer={"scheduler": address})
    assert "joined rows" in job.transcript.kinds("participant")
    assert_agrees(job.result, gain.Pooled(bank, vendor))


def test_no_cell_reaches_the_logs_and_the_user_gets_the_whole_error(cluster, capfd):
    bank = normal("a", 700) | {"id": [*map(str, range(699)), "1.10101E+17"]}
    with pytest.raises(InputError, match=r"row 700: the ID 1\.10101E\+17"):
        screen(bank, normal("c", 700), scheduler=cluster.scheduler.address)
    logs = [cluster.get_worker_logs(), cluster.get_scheduler_logs(), cluster.get_events()]
    assert "10101E" not in f"{logs} {capfd.readouterr()}"


def test_work_goes_on_in_a_new_folder_when_scratch_is_lost(cluster):
    with pool.start(Compute(scheduler=cluster.scheduler.address)) as workers:
        shutil.rmtree(workers.scratch)
        with workers.in_new_folder() as renewed:
            assert renewed.run(store, renewed.scratch, np.arange(3)).exists()


def test_workers_of_another_release_are_named(cluster, tmp_path):
    (tmp_path / "fedscreen-0.1.0.dist-info").mkdir()
    (tmp_path / "fedscreen-0.1.0.dist-info" / "METADATA").write_text("Version: 0.1.0")
    cluster.run(lambda: sys.path.insert(0, str(tmp_path)))
    try:
        with (
            pytest.raises(InputError, match=r"A Dask worker has fedscreen 0\.1\.0"),
            pool.start(Compute(scheduler=cluster.scheduler.address)),
        ):
            pass
    finally:
        cluster.run(lambda: sys.path.remove(str(tmp_path)))


def test_the_scheduler_needs_no_fedscreen_and_a_worker_without_it_logs_no_cell(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    lacking = "import sys; sys.modules['fedscreen'] = None; import dask.__main__ as m; m.main()"
    commands = (
        ["scheduler", "--host", address, "--dashboard-address", "127.0.0.1:0"],
        [
            "worker",
            address,
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-nanny",
        ],
    )
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("wb"))
        for command in commands:
            process = subprocess.Popen([sys.executable, "-c", lacking, *command], stderr=log)
            stack.callback(process.wait)
            stack.callback(process.terminate)
        workers = stack.enter_context(pool.start(Compute(scheduler=address)))
        with pytest.raises(InputError, match="A Dask worker has no fedscreen"):
            workers.run(len, "Smith")
    assert b"Compute Failed" in (tmp_path / "log").read_bytes()
    assert b"Smith" not in (tmp_path / "log").read_bytes()
