"""Seeded Parquet files for the benchmarks. A process of its own keeps the driver small."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

CHUNK = 120_000
FACTORS = 6


def features(prefix: str, factors: np.ndarray, width: int, rng: np.random.Generator) -> dict:
    """Columns that share six factors. The first five follow one closely, on both sides."""
    loadings = np.random.default_rng([width, ord(prefix)]).normal(0, 0.25, (width, FACTORS))
    values = loadings @ factors + rng.standard_normal((width, factors.shape[1]))
    close = min(5, width)
    values[:close] = factors[:close] + 0.15 * values[:close]
    return {f"{prefix}{index}": column for index, column in enumerate(values)}


def write(path: Path, prefix: str, people: np.ndarray, width: int, factors: np.ndarray) -> None:
    rng, writer = np.random.default_rng([len(people), people[0]]), None
    for start in range(0, len(people), CHUNK):
        who = people[start : start + CHUNK]
        own, digits = factors[:, who].astype(np.float64), pa.array(who).cast(pa.string())
        columns = {"id": pc.utf8_replace_slice(pc.utf8_lpad(digits, 17, "0"), 0, 0, "u")}
        if path.stem == "bank" or prefix == "x":
            columns["day"] = np.datetime64("2025-01-01") + who * 7919 % 365
        if path.stem == "bank" and prefix != "x":
            columns["bad"] = own.sum(axis=0) + 3 * rng.standard_normal(len(who)) > 4
            columns["part"] = np.where(who * 104_729 % 10 < 3, "test", "train")
            columns["channel"] = np.where(who % 7 < 3, "branch", "online")
        table = pa.table(columns | features(prefix, own, width, rng))
        table = table.drop_columns("id") if prefix == "x" else table
        writer = writer or pq.ParquetWriter(path, table.schema, use_dictionary=False)
        writer.write_table(table)
    if writer:
        writer.close()


def main(folder: Path, job: str, ours: int, theirs: int, own_width: int, their_width: int) -> None:
    """Nine in ten of the bank's people are the vendor's too."""
    rng, start = np.random.default_rng(0), ours // 10
    factors = rng.standard_normal((FACTORS, start + max(ours, theirs)), np.float32)
    bank, vendor = ("a", "b") if job == "screen" else ("x", "x")
    write(folder / "bank.parquet", bank, rng.permutation(ours), own_width, factors)
    write(folder / "vendor.parquet", vendor, start + rng.permutation(theirs), their_width, factors)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
