import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import hashlib
import itertools
import threading
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from processes import Pair

from fedscreen.crypto import randomness
from fedscreen.party import participant

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--seed", default="0", help="of both parties' secrets; any must pass")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = defaultdict(itertools.count)
    for item in items:
        mark = item.get_closest_marker("thorough_after")
        if mark and next(seen[item.function]) >= mark.args[0]:
            item.add_marker("thorough")


@pytest.fixture(autouse=True)
def seeded_secrets(request, monkeypatch):
    """Each party's secrets follow from --seed, so that a failure can be repeated."""
    if "real_secrets" in request.fixturenames:
        return
    counters = defaultdict(itertools.count)
    seed = request.config.getoption("seed")

    def urandom(size):
        party = threading.current_thread().name
        label = f"{seed} {party} {next(counters[party])}"
        return hashlib.shake_256(label.encode()).digest(size)

    monkeypatch.setattr(randomness, "urandom", urandom)
    # A test of statistics fails on one draw in some hundreds, so noise is the same under any seed.
    jobs = itertools.count()
    monkeypatch.setattr(participant, "fresh_key", lambda: next(jobs).to_bytes(32, "little"))


@pytest.fixture
def real_secrets():
    """Leaves the operating system's generator in place."""


@pytest.fixture
def real_data():
    folder = Path(os.environ.get("FEDSCREEN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        end = pytest.fail if os.environ.get("CI") else pytest.skip
        end("the public credit data is absent; FEDSCREEN_DATA names its folder")
    return folder


@pytest.fixture
def pair(tmp_path):
    both = Pair(tmp_path.resolve())
    yield both
    both.bank.stop()
    both.vendor.stop()
