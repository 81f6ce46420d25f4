"""Real processes find each other."""

import pytest

from fedscreen.config.settings import Link

STABILITY = ("stability", "data.csv", "--config", "bank.toml", "--out", "out")


@pytest.mark.thorough
def test_the_initiator_may_be_the_one_that_listens(pair):
    address = f'"127.0.0.1:{pair.port}"'
    pair.configure(bank=f"listen = {address}", vendor=f"connect = {address}")
    pair.serve("--jobs", "2")
    assert [pair.bank.start(*STABILITY).finish() for _ in range(2)] == [0, 0]
    assert pair.vendor.finish() == 0


def test_nobody_listening(pair):
    pair.configure(bank=f'connect = "127.0.0.1:{pair.port}"\nwait = 0.3')
    assert pair.bank.start(*STABILITY).finish() == 4
    assert "No answer from" in pair.bank.output and pair.bank.audit[-1]["outcome"] == "failed"


@pytest.mark.parametrize("key", ["listen", "connect"])
def test_a_port_past_65535_does_not_wrap_around(key):
    with pytest.raises(ValueError, match="above 65535"):
        Link("", "", "", **{key: "127.0.0.1:74443"})
