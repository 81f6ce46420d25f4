"""Time fedscreen beside the same work on pooled plaintext, and print Markdown tables."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from bench import reading, text
from bench.harness import Bench, Run

MILLION = 1_000_000
GAIN = ("--label", "bad", "--holdout-where", "part=test")
CLUSTER = """
import sys, distributed
with distributed.LocalCluster(
    n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
rows: list[str] = []
default_jobs: list[Run] = []


def report(title: str, run: Run) -> Run:
    link = [""] * 3
    if run.estimate or run.meters:
        link = [f"{run.megabytes:,.0f}", run.estimate, run.round_trips("job") if run.meters else ""]
    cells = (title, f"{run.wall:.1f}", f"{run.cpu:.1f}", *link, f"{max(run.peaks):,.0f}")
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return run


def modelled(title: str, run: Run) -> Run:
    """A default job, which the cost model must fit."""
    default_jobs.append(run)
    return report(title, run)


def figure(what: str, value: str, target: str = "") -> None:
    rows.append(f"| {what} | {value} | {target} |")


def times(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}× ({ours:.2f} s against {theirs:.2f} s)"


def profile(title: str, run: Run) -> None:
    """Both parties' CPU in each step. `digests` lies within `read`, and `join` in `woe matrix`."""
    for step in run.meters[1]:
        if step != "job":
            cost = f"{run.step_cpu(step):.1f} s, {run.step_megabytes(step):,.0f} MB"
            figure(f"{title}, the step `{step}`", cost)


@cache
def job(bench: Bench, size: int, width: int, match: str) -> Run:
    data = bench.data("screen", size, size, width, width)
    run = bench.job(data, "--match", match, repeats=1 if size > MILLION else 0)
    return modelled(f"`screen`, {size:,} × ({width}+{width}), {match}", run)


@cache
def labelled(bench: Bench, command: str, size: int, their_width: int = 50) -> Run:
    data = bench.data("screen", size, size, 50, their_width)
    flags = GAIN if command == "evaluate" else ("--label", "bad")
    run = bench.job(data, *flags, repeats=int(size * their_width > 10 * MILLION))
    return modelled(f"`{command} --label`, {size:,} × (50+{their_width:,})", run)


@cache
def by_month(bench: Bench, size: int) -> Run:
    run = bench.job(bench.data("stability", size, size, 100, 100), "--time", "day")
    return report(f"`stability`, {size:,} × 100, 12 months", run)


def unequal(bench: Bench) -> None:
    data = bench.data("screen", 20_000, 2 * MILLION, 50, 50)
    title = "20,000 against 2,000,000 × 50"
    run = report(f"`evaluate`, {title}", bench.job(data, *GAIN, repeats=1))
    report(f"`screen --label`, {title}", bench.job(data, "--label", "bad", repeats=1))
    before = bench.job(data, *GAIN, repeats=1, release=bench.released)
    report("That `evaluate` in the last release", before)
    pooled = report("optbinning and scikit-learn, pooled", bench.pooled_models(data, "bad"))
    figure(f"{title}, traffic", f"{run.megabytes:,.0f} MB", "800 MB")
    figure(f"{title}, against the last release, CPU", times(run.cpu, before.cpu), "0.33×")
    figure(f"{title}, against the pooled tools, wall", times(run.wall, pooled.wall), "4×")


def vendor(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 20 * MILLION, 50, 50)
    title = "100,000 against 20,000,000 × 50"
    pooled = bench.pooled_models(data, "bad", repeats=1)
    report("optbinning and scikit-learn, pooled", pooled)
    run = report(f"`evaluate`, {title}", bench.job(data, *GAIN, repeats=1, is_twice=True))
    monthly = report("The same over 12 months", bench.job(data, *GAIN, "--time", "day", repeats=1))
    figure(f"{title}, against the pooled tools, wall", times(run.wall, pooled.wall), "6×")
    figure("A later job on the same `serve`", times(run.later_wall, pooled.wall), "3×")
    figure(f"{title}, traffic", f"{run.megabytes:,.0f} MB", "4,500 MB")
    figure("Its traffic over 12 months", f"{monthly.megabytes:,.0f} MB", "6,750 MB")
    profile("Over 12 months", monthly)


def covered(bench: Bench) -> None:
    data = bench.data("screen", 50_000, 5 * MILLION, 50, 300)
    title = "50,000 against 5,000,000 × 300, `cover`"
    run = report(f"`evaluate`, {title}", bench.job(data, *GAIN, "--match", "cover", repeats=1))
    figure(f"{title}, traffic", f"{run.megabytes:,.0f} MB", "2,700 MB")


def screen(bench: Bench) -> None:
    data = bench.data("screen", MILLION, MILLION, 50, 50)
    pooled = report("Pooled plaintext, 1,000,000 × (50+50)", bench.plain("screen", data))
    corrcoef = bench.plain("screen", data, threads="1").result["cpu"]
    hidden, sealed = (job(bench, MILLION, 50, match) for match in ("hidden", "shared"))
    opened = report("The same, `--method open`", bench.job(data, "--method", "open"))
    for match, run in (("hidden", hidden), ("shared", sealed)):
        before = bench.job(data, "--match", match, release=bench.released)
        figure(f"`{match}` against the last release, CPU", times(run.cpu, before.cpu), "0.75×")
        figure(f"`{match}` against pooled, wall", times(run.wall, pooled.wall))
        profile(f"`{match}`", run)
    figure("`open` job against pooled, wall", times(opened.wall, pooled.wall), "4×")
    alone = bench.product()
    figure(
        "Product against `numpy.corrcoef`, 1,000,000 × (50+50), CPU",
        times(alone["cpu"], alone["corrcoef"]),
        "4×",
    )
    per_cell = 1e6 * opened.step_megabytes("product") / (50 * opened.result["matched_rows"])
    figure(
        "The same against a second call, with its memory warm", times(alone["cpu"], alone["warm"])
    )
    figure(
        "Product inside the job, with TLS and scratch, against the pooled job's call",
        times(opened.step_cpu("product"), corrcoef),
    )
    figure("Product, bytes per encrypted cell", f"{per_cell:.2f}", "8.2")


def evaluate(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 100_000, 50, 50)
    pooled = report(
        "optbinning and scikit-learn, pooled, 100,000 × (50+50)", bench.pooled_models(data, "bad")
    )
    run = labelled(bench, "evaluate", 100_000)
    figure("`evaluate` against the pooled tools, wall", times(run.wall, pooled.wall), "0.7×")
    figure("`evaluate`, traffic", f"{run.megabytes:.0f} MB", "364 MB")
    before = report("The same in the last release", bench.job(data, *GAIN, release=bench.released))
    figure("`evaluate` against the last release, CPU", times(run.cpu, before.cpu), "1×")
    profile("`evaluate`", run)


def offer(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 100_000, 50, 1000)
    pooled = bench.pooled_models(data, "bad", repeats=1)
    report("optbinning and scikit-learn, pooled, 100,000 × (50+1,000)", pooled)
    run = labelled(bench, "evaluate", 100_000, 1000)
    figure("1,000 features against the pooled tools, wall", times(run.wall, pooled.wall), "0.5×")
    figure("1,000 features, traffic", f"{run.megabytes:,.0f} MB", "3,000 MB")
    profile("1,000 features", run)


def accuracy(bench: Bench) -> None:
    if not (folder := os.environ.get("FEDSCREEN_DATA")):
        return figure("Held-out AUC on public data", "not measured: set FEDSCREEN_DATA")
    for name, label in (("taiwan", "default"), ("lendingclub", "loan_status")):
        ours, pooled = bench.accuracy(Path(folder, name), label)
        theirs = f"against {pooled['all']:.4f}"
        figure(
            f"{name}: AUC on all our WOEs, against optbinning's",
            f"{pooled['our bins']:.4f} {theirs}",
            "-0.002",
        )
        figure(
            f"{name}: AUC of `evaluate --exact`, against the pooled tools'",
            f"{ours['all']:.3f} {theirs}",
            "-0.003",
        )
        figure(f"{name}: what noise changes in that AUC", f"{ours['noise']:+.3f}", "-0.002")
    return None


def methods(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 100_000, 50, 50)
    sealed, opened = job(bench, 100_000, 50, "shared"), bench.job(data, "--method", "open")
    figure(
        "VIF step, 100,000 × (50+50): `sealed` against `open`, CPU",
        times(sealed.step_cpu("vif"), opened.step_cpu("vif")),
        "10×",
    )
    figure("That `sealed` step, traffic", f"{sealed.step_megabytes('vif'):.0f} MB", "260 MB")
    figure(
        "That step, round trips",
        f"{sealed.round_trips('vif')}, with {len(sealed.result['steps'])} drops",
    )
    small = bench.data("screen", 10_000, 10_000, 20, 20)
    report("`open`, 10,000 × (20+20)", bench.job(small, "--method", "open"))
    fitted = report("The same, `regression`", bench.job(small, "--method", "regression", repeats=1))
    history = fitted.result["loss_history"]
    figure(
        "`regression`, 10,000 × (20+20), rounds", f"{sum(map(len, history))} in {len(history)} fits"
    )


def counts(bench: Bench) -> None:
    data = bench.data("screen", 111_112, 111_112, 1, 50)
    clear = bench.plain("counts", data).result["cpu"]
    fine = bench.job(data, "--label", "bad")
    cost = f"{fine.step_cpu('features', 'counts'):.2f} s, {fine.step_megabytes('counts'):.1f} MB"
    figure("Fine bins and their counts under `hidden`, 100,000 × 50", cost)
    run = bench.job(
        data, "--label", "bad", "--match", "shared", "--binning", "quantile", "--values", "raw"
    )
    figure(
        "Binning and counts, 100,000 × 50 × 10, against plaintext, CPU",
        times(run.step_cpu("features", "counts"), clear),
        "8×",
    )
    figure("Those counts, traffic", f"{run.step_megabytes('counts'):.1f} MB", "20 MB")


def wide(bench: Bench) -> None:
    data = bench.data("screen", 5000, 5000, 3000, 5)
    convert = "import duckdb; duckdb.sql(\"COPY (FROM 'bank.parquet') TO 'bank.csv'\")"
    subprocess.run([sys.executable, "-c", convert], cwd=data, check=True, stdout=subprocess.PIPE)
    run = bench.job(data, "--label", "bad", "--min-iv", "0.3", repeats=1, own="bank.csv")
    figure("Reading a CSV of 5,000 × 3,000, CPU", f"{run.meters[0]['read']['cpu']:.1f} s", "20 s")
    reports = f"{run.step_cpu('reports'):.1f} s of {run.cpu:.1f} s"
    figure("Writing the reports of that `screen --label`, CPU", reports)


def files(bench: Bench) -> None:
    reading.reading(bench.folder, figure)


def texts(bench: Bench) -> None:
    text.text(bench, report, figure)


def bundles(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 100_000, 50, 50)
    tens = (",".join(f"b{f}" for f in range(first, first + 10)) for first in range(0, 50, 10))
    flags = [flag for n, names in enumerate(tens) for flag in ("--bundle", f"pack{n}={names}")]
    run = bench.job(data, *GAIN, *flags, "--segment", "channel")
    report("`evaluate`, 100,000 × (50+50), five bundles and two segments", run)
    plain = labelled(bench, "evaluate", 100_000)
    figure("Those against the plain job, CPU", times(run.cpu, plain.cpu), "2×")
    figure("Those against the plain job, traffic", f"{run.megabytes / plain.megabytes:.2f}×", "2×")


def stability(bench: Bench) -> None:
    data = bench.data("stability", MILLION, MILLION, 100, 100)
    clear = report(
        "Binning both files in the clear, 1,000,000 × 100", bench.plain("stability", data)
    )
    run = by_month(bench, MILLION)
    figure("`stability` against binning in the clear, wall", times(run.wall, clear.wall), "2×")
    figure("`stability`, traffic", f"{run.megabytes:.1f} MB", "25 MB")


def link(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 100_000, 50, 50)
    for command, flags, target in (("evaluate", GAIN, "90 s"), ("screen", (), "")):
        run = bench.job(data, *flags, repeats=1, slow=True)
        report(f"`{command}`, 100,000 × (50+50), at 100 Mbit/s and 30 ms", run)
        figure(f"`{command}` on that link, wall", f"{run.wall:.1f} s", target)


def scale(bench: Bench) -> None:
    sizes = 100_000, MILLION
    pairs = {
        "`evaluate`, from 100,000": [labelled(bench, "evaluate", size) for size in sizes],
        "`screen --label`, from 100,000": [labelled(bench, "screen", size) for size in sizes],
        "`screen`, from 100,000": [job(bench, size, 50, "hidden") for size in sizes],
        "`stability`, from 100,000": [by_month(bench, size) for size in sizes],
    }
    for what, (small, large) in pairs.items():
        figure(f"Ten times the rows, {what}, wall", times(large.wall, small.wall), "12×")


def ten_million(bench: Bench) -> None:
    small, large = (job(bench, size, 20, "hidden") for size in (MILLION, 10 * MILLION))
    growth = times(large.wall, small.wall)
    figure("Ten times the rows, `screen`, from 1,000,000, wall", growth, "12×")


def cover(bench: Bench) -> None:
    data, runs = bench.data("screen", 100_000, 20 * MILLION, 20, 20), {}
    for match in ("shared", "cover"):
        run = bench.job(data, "--match", match, repeats=1)
        runs[match] = report(f"`screen`, 100,000 against 20,000,000, (20+20), {match}", run)
    figure("`cover` against `shared`, wall", times(run.wall, runs["shared"].wall), "1.5×")
    figure("`cover`, peak memory", f"{max(run.peaks):,.0f} MB", "2,000 MB")
    figure("`cover`, people for each of ours", f"{run.result['match']['cover']['ratio']:.1f}")


def huge(bench: Bench) -> None:
    data = bench.data("screen", 100_000, 100 * MILLION, 5, 5)
    scan = report("DuckDB, the MD5 of 100,000,000 IDs", bench.plain("scan", data, repeats=1))
    run = bench.job(data, "--match", "cover", repeats=1)
    report("`screen`, 100,000 against 100,000,000, (5+5), cover", run)
    figure("100,000,000 under `cover` against that scan, wall", times(run.wall, scan.wall), "5×")
    figure("That job, peak memory", f"{max(run.peaks):,.0f} MB", "2,000 MB")
    profile("That job", run)


def cost_model() -> None:
    """CPU from the files' cells and the traffic, by least squares of the relative errors."""
    terms = np.array([(1, run.cells / 1e8, run.megabytes / 1e3) for run in default_jobs])
    scaled = terms / [[run.cpu] for run in default_jobs]
    fit = np.linalg.lstsq(scaled, np.ones(len(terms)))[0]
    figure(
        f"CPU seconds, fitted to {len(terms)} jobs",
        "{:.1f} + {:.1f} for each 100,000,000 cells + {:.1f} for each GB; ".format(*fit)
        + f"off by at most {np.abs(scaled @ fit - 1).max():.0%}",
    )


def cluster(bench: Bench) -> None:
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as dask:
        address = dask.stdout.readline().strip()
        for size in (MILLION, 10 * MILLION):
            run = bench.job(bench.data("screen", size, size, 20, 20), repeats=1, scheduler=address)
            report(f"`screen`, {size:,} × (20+20), on Dask (drivers only)", run)


def against_spu(bench: Bench, vif_python: str | None, alignment_python: str | None) -> None:
    def spu(python: str, *task: object) -> float:
        command = [python, str(Path(__file__).with_name("spu_peer.py")), *map(str, task)]
        output = subprocess.run(
            command, check=True, stdout=subprocess.PIPE, cwd=bench.folder
        ).stdout
        return float(re.findall(rb'{"cpu": (.*)}', output)[-1])  # among SPU's own log lines

    for size, width, protocol, target in (
        ((10_000, 20, "CHEETAH", 60), (MILLION, 50, "SEMI2K", 30)) if vif_python else ()
    ):
        run = job(bench, size, width, "shared")
        theirs = spu(vif_python, "vif", run.result["matched_rows"], width, protocol)
        what = f"SPU {protocol} against sealed VIF, {size:,} × ({width}+{width}), CPU"
        figure(what, times(theirs, run.step_cpu("vif")), f"at least {target}×")
    if alignment_python:
        ours = job(bench, MILLION, 50, "shared").step_cpu("digests", "alignment")
        figure(
            "Alignment against SPU's RR22, 1,000,000 a side, CPU",
            times(ours, spu(alignment_python, "align", MILLION)),
            "1×",
        )


GROUPS = {
    "usual": (
        unequal,
        screen,
        evaluate,
        bundles,
        offer,
        accuracy,
        methods,
        counts,
        wide,
        files,
        texts,
        stability,
        link,
        scale,
    ),
    "long": (vendor, huge, covered, cover, ten_million, cluster),
}


def main() -> None:
    cases = {case.__name__: (case,) for group in GROUPS.values() for case in group} | GROUPS
    listed = (f"{name} ({', '.join(c.__name__ for c in group)})" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["usual"], help=" or ".join(listed))
    parser.add_argument("--repeats", type=int, default=3, help="the median run is shown")
    parser.add_argument("--spu", metavar="PYTHON", help="compare VIF with SPU in this interpreter")
    parser.add_argument("--spu-alignment", metavar="PYTHON", help="the same for alignment")
    parser.add_argument(
        "--pooled", metavar="PYTHON", default=".venv-pooled/bin/python", help="has optbinning"
    )
    parser.add_argument(
        "--released", metavar="PYTHON", default=".venv-released/bin/python", help="has 0.2.0"
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="keep the generated files here")
    options = parser.parse_args()
    if unknown := set(options.cases) - cases.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Job | Wall, s | CPU, s | Traffic, MB | Estimate | Round trips | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        bench = Bench(Path(folder), options.repeats, options.pooled, options.released, options.data)
        for name in options.cases:
            for case in cases[name]:
                case(bench)
        against_spu(bench, options.spu, options.spu_alignment)
    if len(default_jobs) > 5:
        cost_model()
    print("\n| Figure | Measured | Target |\n|---|---|---|", *rows, sep="\n")


main()
