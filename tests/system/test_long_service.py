"""`serve` as a vendor would leave it running."""

import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from lenders import Market
from processes import wait_until

import fedscreen

pytestmark = pytest.mark.thorough
UNIT = Path(__file__).parents[2] / "docs" / "fedscreen.service"
QUOTAS = {"first": 20, "second": 23, "third": 17}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_unit_file_is_sound():
    done = subprocess.run(["systemd-analyze", "verify", UNIT], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


class Soak(Market):
    def __init__(self, root):
        super().__init__(root, QUOTAS)
        self.answered = dict.fromkeys(QUOTAS, 0)
        self.offers = dict.fromkeys(QUOTAS, ("a", "b"))
        self.usage = []
        for name in QUOTAS:
            self.offer_to(name, "a", "b")

    def offer_to(self, name, *columns):
        self.offers[name] = columns
        policy = f'policy = {{ allow = ["stability"], max_jobs = {QUOTAS[name]} }}'
        self.configure(**{name: f"columns = {list(columns)}\n{policy}"})

    def start(self):
        self.vendor.start("serve", "vendor.toml")
        wait_until(lambda: "[third] Listening" in self.vendor.output)

    def stop(self):
        self.vendor.process.send_signal(signal.SIGTERM)
        assert self.vendor.finish() == 0
        self.vendor.assert_nothing_is_left()

    def rounds(self, count):
        """In each, all three lenders ask at once."""
        for _ in range(count):
            with ThreadPoolExecutor() as threads:
                outcomes = dict(zip(QUOTAS, threads.map(self.ask, QUOTAS), strict=True))
            for name, outcome in outcomes.items():
                has_room = self.answered[name] < QUOTAS[name]
                assert outcome == (list(self.offers[name]) if has_room else "quota")
                self.answered[name] += has_room
            wait_until(lambda: len(self.copies()) == 1)
            process = psutil.Process(self.vendor.process.pid)
            self.usage.append((process.memory_info().rss >> 20, process.num_fds()))
        assert self.jobs_left() == {name: QUOTAS[name] - self.answered[name] for name in QUOTAS}


def test_sixty_jobs_with_a_reload_a_renewal_a_rotation_and_a_restart(tmp_path, real_secrets):
    soak = Soak(tmp_path.resolve())
    log = soak.vendor.folder / "vendor.audit.jsonl"
    try:
        soak.start()
        soak.rounds(4)
        soak.offer_to("second", "b")
        soak.publish(soak.table[::-1])
        soak.rounds(4)

        # The lender shows only its new certificate, as it will once the old has expired.
        fedscreen.renew(soak.config("first"))
        fedscreen.renew(soak.toml)
        soak.install("first")
        both = soak.lenders["first"].folder / "first.crt"
        begin = "-----BEGIN CERTIFICATE-----"
        both.write_text(begin + both.read_text().split(begin)[-1])
        soak.rounds(4)

        rotated = log.rename(log.with_name(f"{log.name}.1"))
        soak.rounds(4)
        soak.stop()
        first_run = list(soak.usage)
        soak.start()
        soak.rounds(8)
        soak.stop()
    finally:
        soak.vendor.stop()
    print("MiB and open files after each round:", soak.usage)
    assert soak.answered == QUOTAS and sum(QUOTAS.values()) == 60
    whole = fedscreen.audit(rotated, log)
    assert whole.is_whole and sum(line.outcome == "done" for line in whole.lines.values()) == 60
    memory, files = zip(*first_run, strict=True)
    assert min(memory[12:]) < 1.1 * min(memory[4:8]) and min(files[12:]) <= max(files[4:8])
