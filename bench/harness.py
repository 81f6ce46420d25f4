"""Running and measuring whole jobs: two processes, the real link, Parquet to reports."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench import slow_link

_RSS_BYTES = 1 if sys.platform == "darwin" else 1024
_USED_BY = {"day": "--time", "part": "--holdout-where", "bad": "--label", "channel": "--segment"}


@dataclass
class Run:
    wall: float
    cpu: float
    peaks: list[float]  # MB, for each process
    meters: list[dict]
    result: dict
    estimate: str = ""  # of the traffic, as the job printed it
    cells: int = 0  # in both files
    later_wall: float | None = None  # of the same job again, on the same `serve`

    @property
    def megabytes(self) -> float:
        return sum(self.result["traffic"].values()) / 1e6

    def step_cpu(self, *names: str) -> float:
        return sum(party[n]["cpu"] for party in self.meters for n in names if n in party)

    def step_megabytes(self, name: str) -> float:
        return self.meters[1][name]["bytes"] / 1e6

    def round_trips(self, name: str) -> int:
        """Half the longest chain of frames in which each had to wait for the one before."""
        turns = [party[name]["turns"] for party in self.meters]
        at, depth, in_flight = [0, 0], [0, 0], [[], []]
        while at != [len(turns[0]), len(turns[1])]:
            for side in (0, 1):
                while at[side] < len(turns[side]):
                    if turns[side][at[side]] == "s":
                        in_flight[1 - side].append(depth[side] + 1)
                    elif in_flight[side]:
                        depth[side] = max(depth[side], in_flight[side].pop(0))
                    else:
                        break
                    at[side] += 1
        return max(depth) // 2


class Bench:
    def __init__(
        self, folder: Path, repeats: int, pooled_python: str, released: str, kept: Path | None
    ) -> None:
        """Generated files go in `kept`, if that is given, and are used again."""
        self._data = kept or folder
        self.released = released  # an interpreter with the last release
        self.folder, self.repeats, self._pooled_python = folder, repeats, pooled_python
        # The last release reads only certificates of its own making.
        for python, home in ((sys.executable, folder), (released, folder / "released")):
            home.mkdir(exist_ok=True)
            for name in ("bank", "vendor"):
                _finish(_start("-I", "-m", "fedscreen", "init", home / name, python=python))

    def data(self, job: str, ours: int, theirs: int, own_width: int, their_width: int) -> Path:
        folder = self._data / f"{job}-{ours}-{theirs}-{own_width}-{their_width}"
        if not folder.exists():
            folder.mkdir(parents=True)
            _finish(_start("-m", "bench.data", folder, job, ours, theirs, own_width, their_width))
            os.sync()
        return folder

    def plain(self, work: str, data: Path, repeats: int = 0, threads: str = "") -> Run:
        def once() -> Run:
            start = time.perf_counter()
            environment = {"OPENBLAS_NUM_THREADS": threads} if threads else {}
            cpu, peak, output = _finish(_start("-m", "bench.plain", work, data, **environment))
            return Run(time.perf_counter() - start, cpu, [peak], [], json.loads(output))

        return _median([once() for _ in range(repeats or self.repeats)])

    def pooled_models(self, data: Path, *arguments: object, repeats: int = 0) -> Run:
        def once() -> Run:
            start, script = time.perf_counter(), Path(__file__).with_name("pooled_models.py")
            files = (data / "bank.parquet", data / "vendor.parquet")
            cpu, peak, output = _finish(
                _start(script, *files, *arguments, python=self._pooled_python)
            )
            return Run(
                time.perf_counter() - start, cpu, [peak], [], json.loads(output.splitlines()[-1])
            )

        return _median([once() for _ in range(repeats or self.repeats)])

    def accuracy(self, source: Path, label: str) -> tuple[dict, dict]:
        """The held-out AUCs of the job, and of the pooled tools."""
        ours = json.loads(_finish(_start("-m", "bench.accuracy", source, self.folder, label))[2])
        return ours, self.pooled_models(
            self.folder, label, self.folder / "woes.parquet", repeats=1
        ).result

    def product(self) -> dict:
        runs = [json.loads(_finish(_start("-m", "bench.product"))[2]) for _ in range(self.repeats)]
        return sorted(runs, key=lambda run: run["cpu"] / run["corrcoef"])[len(runs) // 2]

    def job(
        self,
        data: Path,
        *flags: str,
        repeats: int = 0,
        slow: bool = False,
        scheduler: str = "",
        own: str = "bank.parquet",
        release: str = "",
        is_twice: bool = False,
    ) -> Run:
        """`release` is an interpreter with another version, whose steps are not metered.

        Nor are those of a job that `is_twice` put to the same `serve`.
        """
        options = (data / own, flags, slow, scheduler, release, is_twice)
        return _median([self._job(*options) for _ in range(repeats or self.repeats)])

    def _job(
        self,
        file: Path,
        flags: tuple[str, ...],
        slow: bool,
        scheduler: str,
        release: str,
        is_twice: bool,
    ) -> Run:
        data = file.parent
        folder = self.folder / "released" if release else self.folder
        job = data.name.split("-")[0]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        cluster = ("--scheduler", scheduler) if scheduler else ()
        own = 'id = "id"' if job == "screen" else 'time = "day"'
        if job == "screen":
            job = "evaluate" if "--holdout-where" in flags else job
            unused = ",".join(column for column, flag in _USED_BY.items() if flag not in flags)
            flags += ("--id", "id", "--exclude", unused, *cluster)
        _configure(folder, "vendor", "bank", f'listen = "127.0.0.1:{port}"', f"""
            [data]
            path = {json.dumps(str(data / "vendor.parquet"))}
            columns = "all"
            {own}
            [policy]
            allow = ["vif", "correlation", "regression", "bin-counts", "gain", "stability"]
            """)  # fmt: skip
        meters = [folder / "bank.json", folder / "vendor.json"]

        def party(meter: Path, *arguments: object) -> subprocess.Popen:
            if release:
                return _start("-I", "-m", "fedscreen", *arguments, python=release)
            return _start("-m", "bench.party", meter, *arguments)

        with ExitStack() as stack:
            start = time.perf_counter()
            jobs = ("--jobs", 2) if is_twice else ()
            serve = party(meters[1], "serve", folder / "vendor.toml", *cluster, *jobs)
            stack.callback(serve.kill)
            if slow:
                port = stack.enter_context(slow_link.relay(port))
                next(line for line in serve.stdout or () if "Listening" in line)
            _configure(folder, "bank", "vendor", f'connect = "127.0.0.1:{port}"\nwait = 600', "")
            arguments = (job, file, "--config", folder / "bank.toml", *flags)
            arguments += ("--out", folder / "out")
            first = _finish(party(meters[0], *arguments))
            later = None
            if is_twice:
                serving_cpu = sum(psutil.Process(serve.pid).cpu_times()[:2])
                wall = time.perf_counter() - start
                _finish(party(meters[0], *arguments))
                later = time.perf_counter() - start - wall
                serving_peak = _finish(serve)[1]
            else:
                serving_cpu, serving_peak, _ = _finish(serve)
                wall = time.perf_counter() - start
        readings = [] if release or is_twice else [json.loads(m.read_text()) for m in meters]
        result = json.loads((folder / "out" / "result.json").read_text())
        result.pop("correlations", None)
        told = re.search(r"expect about (.*?) of traffic(?:, or up to (.*?B))?", first[2])
        estimate = " to ".join(filter(None, told.groups())) if told else ""
        ours, theirs, own_width, their_width = map(int, data.name.split("-")[1:])
        cells = ours * (own_width + 1) + theirs * (their_width + 1)
        peaks = [first[1], serving_peak]
        return Run(wall, first[0] + serving_cpu, peaks, readings, result, estimate, cells, later)


def _configure(folder: Path, name: str, peer: str, address: str, rest: str) -> None:
    files = f'key = "{name}.key"\ncertificate = "{name}.crt"\npeer_certificate = "{peer}.crt"'
    (folder / f"{name}.toml").write_text(f"[link]\n{files}\n{address}\n{rest}")


def _start(
    *arguments: object, python: str = sys.executable, **environment: str
) -> subprocess.Popen:
    return subprocess.Popen(
        [python, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | environment,
    )


def _finish(process: subprocess.Popen) -> tuple[float, float, str]:
    """CPU seconds, peak MB and output."""
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"{process.args} failed:\n{output}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _RSS_BYTES / 1e6, output


def _median(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda run: run.wall)[len(runs) // 2]
