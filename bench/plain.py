"""The same work on pooled plaintext, with DuckDB and numpy. Prints its CPU seconds as JSON."""

import json
import sys
import time
from pathlib import Path

import duckdb
import numpy as np


def joined(folder: Path, columns: str) -> dict[str, np.ndarray]:
    tables = f"'{folder}/bank.parquet' JOIN '{folder}/vendor.parquet' USING (id)"
    return duckdb.sql(f"SELECT {columns} FROM {tables}").fetchnumpy()


def screen(folder: Path) -> float:
    """Join, correlate and eliminate. Returns the CPU of numpy.corrcoef alone."""
    pooled = np.stack(list(joined(folder, "* EXCLUDE (id, day, bad, part, channel)").values()))
    start = time.process_time()
    matrix = np.corrcoef(pooled)
    seconds = time.process_time() - start
    while (vifs := np.linalg.inv(matrix).diagonal()).max() > 5:
        matrix = np.delete(np.delete(matrix, vifs.argmax(), 0), vifs.argmax(), 1)
    return seconds


def cuts(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[[len(values) * i // 10 for i in range(1, 10)]]


def counts(folder: Path) -> float:
    """Bin the vendor's features and count them by label. Returns the CPU of just that."""
    columns = joined(folder, r"bad, COLUMNS('^b\d+')")
    bad, start = columns.pop("bad"), time.process_time()
    for values in columns.values():
        np.bincount(2 * np.searchsorted(cuts(values), values) + bad)
    return time.process_time() - start


def stability(folder: Path) -> float:
    """Bin both files, the second by month."""
    expected = duckdb.sql(f"SELECT * EXCLUDE day FROM '{folder}/bank.parquet'").fetchnumpy()
    actual = duckdb.sql(f"SELECT * REPLACE (month(day) AS day) FROM '{folder}/vendor.parquet'")
    actual = actual.fetchnumpy()
    for name, values in expected.items():
        edges = cuts(values)
        np.bincount(np.searchsorted(edges, values))
        np.bincount(10 * actual["day"] + np.searchsorted(edges, actual[name]))
    return time.process_time()


def scan(folder: Path) -> float:
    """Hash each of the vendor's IDs to 128 bits."""
    duckdb.sql(f"SELECT max(md5_number(id)) FROM '{folder}/vendor.parquet'").fetchall()
    return time.process_time()


if __name__ == "__main__":
    work = {"screen": screen, "counts": counts, "stability": stability, "scan": scan}[sys.argv[1]]
    print(json.dumps({"cpu": work(Path(sys.argv[2]))}))
