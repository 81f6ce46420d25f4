"""Reading files for `baseline`, beside pandas, and a key with a date beside an ID alone.

As a program, this does one piece of the work: `python -m bench.reading WORK FILE`.
"""

import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROWS = 200_000
SHEET_ROWS = 20_000
KEY_ROWS = 1_000_000
WIDTH = 50
LEVELS = 13


def reading(folder: Path, figure: Callable[[str, str, str], None]) -> None:
    """Each figure is the CPU of whole processes."""

    def compare(what: str, ours: float, theirs: float, target: str) -> None:
        figure(what, f"{ours / theirs:.2f}× ({ours:.2f} s against {theirs:.2f} s)", target)

    _cpu(__name__, "write", folder)
    for name, what, target in (
        ("text.csv", f"{ROWS:,} × {WIDTH} texts in CSV", "3×"),
        ("text.parquet", "the same in Parquet", "3×"),
        ("numbers.csv", f"{ROWS:,} × {WIDTH} numbers in CSV", "2×"),
        ("numbers.xlsx", f"{SHEET_ROWS:,} × {WIDTH} numbers in xlsx", "2×"),
    ):
        ours = _cpu("fedscreen", "baseline", folder / name, "--out", folder / f"{name}.json")
        theirs = _cpu(__name__, "count", folder / name)
        compare(f"`baseline` against pandas, {what}, CPU", ours, theirs, target)
    dated = _cpu(__name__, "digest", folder / "keys.parquet", "id", "day")
    alone = _cpu(__name__, "digest", folder / "keys.parquet", "id")
    compare(f"Reading {KEY_ROWS:,} keys of ID and date, against IDs, CPU", dated, alone, "1.5×")


def _cpu(module: str, *arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", module, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write(folder: Path) -> None:
    """A twentieth of the cells are blank. The numbers are amounts, counts and rates in turn."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)

    def table(columns: list) -> pl.DataFrame:
        blanked = (pl.Series(c).scatter(rng.choice(ROWS, ROWS // 20), None) for c in columns)
        return pl.DataFrame({f"x{index}": column for index, column in enumerate(blanked)})

    levels = pl.Series([f"grade {letter}" for letter in "ABCDEFGHIJKLM"[:LEVELS]])
    texts = table([levels.gather(rng.integers(LEVELS, size=ROWS)) for _ in range(WIDTH)])
    texts.write_csv(folder / "text.csv")
    texts.write_parquet(folder / "text.parquet")
    kinds = (
        lambda: rng.lognormal(8, 1, ROWS).round(2),
        lambda: rng.poisson(3, ROWS),
        lambda: rng.random(ROWS).round(6),
    )
    numbers = table([kinds[index % len(kinds)]() for index in range(WIDTH)])
    numbers.write_csv(folder / "numbers.csv")
    numbers.head(SHEET_ROWS).write_excel(folder / "numbers.xlsx")
    ids = "u" + pl.Series(rng.permutation(KEY_ROWS)).cast(str).str.zfill(17)
    days = np.datetime64("2025-01-01") + rng.integers(365, size=KEY_ROWS)
    pl.DataFrame({"id": ids, "day": days}).write_parquet(folder / "keys.parquet")


def count(file: Path) -> None:
    """What `baseline` does, in pandas: each column's rows by level, or by decile."""
    import pandas as pd

    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    read = readers.get(file.suffix, lambda file: pd.read_excel(file, engine="calamine"))
    for _, column in read(file).items():
        is_number = pd.api.types.is_numeric_dtype(column)
        binned = pd.qcut(column, 10, duplicates="drop") if is_number else column
        binned.value_counts(dropna=False)


def digest(file: Path, *key: str) -> None:
    from fedscreen.config.settings import Compute, Data
    from fedscreen.store import pool
    from fedscreen.tables import dataset

    with pool.start(Compute()) as workers:
        dataset.load(Data(path=str(file), id=key), None, workers, dataset.Needs())


if __name__ == "__main__":
    work = {"write": write, "count": count, "digest": digest}[sys.argv[1]]
    work(Path(sys.argv[2]), *sys.argv[3:])
