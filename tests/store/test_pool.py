import os
import shutil
import sys

import pytest

from fedscreen.config.settings import Compute
from fedscreen.errors import InputError
from fedscreen.store import pool


def test_results_come_in_order_and_the_scratch_folder_goes(tmp_path):
    with pool.start(Compute(threads=2, scratch=str(tmp_path))) as workers:
        assert list(workers.map(pow, ((n, 2) for n in range(9)))) == [n * n for n in range(9)]
        assert workers.scratch.stat().st_mode & 0o077 == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("address", "words"),
    [("tcp://cluster.invalid:8786", "needs a tls://"), ("tls://127.0.0.1:1", "scheduler_ca")],
)
def test_a_scheduler_off_loopback_needs_tls(address, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)  # so nothing can be dialled
    with pytest.raises(InputError, match=words), pool.start(Compute(scheduler=address)):
        pass


def test_work_goes_on_in_a_new_folder_when_scratch_is_lost(tmp_path):
    with pool.start(Compute(threads=1, scratch=str(tmp_path / "scratch"))) as workers:
        shutil.rmtree(tmp_path / "scratch")
        with workers.in_new_folder() as renewed:
            assert renewed.run(os.listdir, renewed.scratch) == []
    assert not list((tmp_path / "scratch").iterdir())
