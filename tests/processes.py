"""Real parties: each a process in a folder of its own, as between two organisations."""

import json
import math
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import get_args

import pandas as pd
import psutil
from parties import normal

from fedscreen.config.settings import Output
from fedscreen.party import identity

EVERYTHING = json.dumps(get_args(Output))
FAULTY = Path(__file__).with_name("faulty.py")


def free_port():
    """Below the range that the system hands out, so that no other socket takes it meanwhile."""
    while True:
        address = ("127.0.0.1", 10_000 + secrets.randbelow(20_000))
        with suppress(OSError), socket.create_server(address):
            return address[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Organisation:
    def __init__(self, root, name):
        self.name, self.folder = name, root / name
        self.scratch = self.folder / "tmp"
        self.scratch.mkdir(parents=True)
        identity.create(self.folder / name)
        self.process = None

    def configure(self, link, rest=""):
        files = f'key = "{self.name}.key"\ncertificate = "{self.name}.crt"\n'
        files += 'peer_certificate = "peer.crt"'
        (self.folder / f"{self.name}.toml").write_text(f"[link]\n{files}\n{link}\n{rest}")

    def start(self, *arguments, program=("-m", "fedscreen"), **environment):
        with (self.folder / "output").open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, (*program, *arguments))],
                cwd=self.folder,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"TMPDIR": str(self.scratch)} | environment,
            )
        return self

    def finish(self, seconds=120):
        code = self.process.wait(seconds)
        assert "Traceback" not in self.output and "Unexpected" not in self.output, self.output
        return code

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def output(self):
        return (self.folder / "output").read_text("utf-8")

    @property
    def audit(self):
        return [
            json.loads(line)
            for line in (self.folder / f"{self.name}.audit.jsonl").read_text().splitlines()
        ]

    @property
    def result(self):
        return json.loads((self.folder / "out" / "result.json").read_text("utf-8"))

    def assert_nothing_is_left(self):
        def strays():
            return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(self.folder)]

        wait_until(lambda: not strays() and not any(self.scratch.iterdir()), 20)


class Pair:
    """A bank and a vendor that have swapped certificates. The vendor listens."""

    SCREEN = ("screen", "data.csv", "--id", "id", "--out", "out")

    def __init__(self, root):
        self.bank, self.vendor = Organisation(root, "bank"), Organisation(root, "vendor")
        self.port = free_port()
        shutil.copy(self.bank.folder / "bank.crt", self.vendor.folder / "peer.crt")
        shutil.copy(self.vendor.folder / "vendor.crt", self.bank.folder / "peer.crt")
        rows = {"id": [f"k{n}" for n in range(700)], "day": ["2024-01-09", "2024-02-09"] * 350}
        ours, theirs = normal("a b", 700), normal("a c", 700)
        theirs["a"] = ours["a"] + 0.2 * theirs["a"]
        ours["y"] = (ours["a"] + ours["b"] + theirs["c"] > 0.5).astype(int)
        pd.DataFrame(rows | ours).to_csv(self.bank.folder / "data.csv", index=False)
        pd.DataFrame(rows | theirs).to_csv(self.vendor.folder / "data.csv", index=False)
        self.configure()

    def configure(
        self, bank=None, vendor=None, allow=EVERYTHING, path="data.csv", more="", patience=300
    ):
        self.bank.configure(
            (bank or f'connect = "127.0.0.1:{self.port}"\nwait = 90') + f"\npatience = {patience}"
        )
        data = f'[data]\npath = {json.dumps(str(path))}\nid = ["id"]\ncolumns = "all"\n'
        data += 'time = "day"\n' if path == "data.csv" else ""
        self.vendor.configure(
            (vendor or f'listen = "127.0.0.1:{self.port}"') + f"\npatience = {patience}",
            f"{data}[policy]\nallow = {allow}\n{more}",
        )

    def serve(self, *flags, **options):
        self.vendor.start("serve", "vendor.toml", *flags, **options)
        wait_until(
            lambda: "certificate" in self.vendor.output or self.vendor.process.poll() is not None
        )

    def screen(self, *flags, **options):
        return self.bank.start(*self.SCREEN, "--config", "bank.toml", *flags, **options).finish()


class Relay:
    """Forwards connections on loopback, plainly or as an HTTP CONNECT proxy, and has outages."""

    def __init__(self, target, proxy_reply=None, bits_a_second=None):
        self.target = target
        self.proxy_reply = proxy_reply
        self.rate = bits_a_second
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.requests = []
        self.sockets = []
        self.stalled = set()
        self.down_until = 0
        self.is_silent = False
        self.carried = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut(math.inf)
        _hang_up(self.server)

    def cut(self, seconds):
        """Close every connection, and each new one for so long."""
        self.down_until = time.monotonic() + seconds
        self.is_silent = False
        for one in list(self.sockets):
            _hang_up(one)

    def stall(self, seconds):
        """Swallow all that these connections carry, and those made for so long."""
        self.down_until = time.monotonic() + seconds
        self.is_silent = True
        self.stalled.update(self.sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self.server.accept()[0]
                self.sockets.append(near)
                try:
                    if time.monotonic() > self.down_until:
                        self._forward(near)
                    elif not self.is_silent:
                        _hang_up(near)
                except OSError:
                    _hang_up(near)

    def _forward(self, near):
        if self.proxy_reply:
            self.requests.append(near.recv(4096))
            near.sendall(self.proxy_reply + b"\r\n\r\n")
        far = socket.create_connection(("127.0.0.1", self.target))
        self.sockets.append(far)
        for ends in ((near, far), (far, near)):
            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 12 if self.rate else 1 << 16):
                if source not in self.stalled:
                    time.sleep(8 * len(data) / (self.rate or math.inf))
                    sink.sendall(data)
                    self.carried += len(data)
        if source not in self.stalled:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)


def _hang_up(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
    one.close()
