"""`screen` on text columns, beside the same job on the numbers that they were cut from.

As a program, this writes the texts: `python -m bench.text NUMBERS TEXTS`, which are both folders.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.harness import Bench, Run

ROWS = 50_000
WIDTH = 20
LEVELS = 13


def text(
    bench: Bench, report: Callable[[str, Run], Run], figure: Callable[[str, str, str], None]
) -> None:
    numbers = bench.data("screen", ROWS, ROWS, WIDTH, WIDTH)
    texts = bench.folder / "text" / numbers.name  # the harness reads the sizes from the name
    subprocess.run([sys.executable, "-m", __name__, numbers, texts], check=True)
    size = f"{ROWS:,} × ({WIDTH}+{WIDTH})"
    beside = report(f"`screen`, {size} numbers", bench.job(numbers))
    run = report(f"`screen`, {size} texts of {LEVELS} levels", bench.job(texts, repeats=1))
    ratio = f"{run.cpu / beside.cpu:.2f}× ({run.cpu:.2f} s against {beside.cpu:.2f} s)"
    figure("Texts against as many numbers, CPU", ratio, "4×")
    figure("Those texts, traffic", f"{run.megabytes:,.0f} MB", "600 MB")


def write(numbers: Path, texts: Path) -> None:
    """Each number becomes its quantile's name. No text is then collinear enough to be dropped."""
    import polars as pl

    quantiles = (pl.col(pl.Float64).rank("ordinal") - 1) * LEVELS // pl.len()
    levels = ("grade " + quantiles.cast(pl.String)).name.keep()
    texts.mkdir(parents=True, exist_ok=True)
    for file in numbers.glob("*.parquet"):
        pl.read_parquet(file).with_columns(levels).write_parquet(texts / file.name)


if __name__ == "__main__":
    write(*map(Path, sys.argv[1:]))
