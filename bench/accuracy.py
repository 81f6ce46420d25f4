"""Our bins and our model on public data. Usage: accuracy.py DATA_SET_FOLDER WORK_FOLDER LABEL.

It writes the split files and each row's WOE for `pooled_models`, and prints the job's last AUC.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fedscreen
from fedscreen.results.features import Feature


def woes(feature: Feature, values: pd.Series) -> pd.Series:
    """A value that is in no bin counts in the largest."""
    found = pd.Series(max(feature.bins, key=lambda cell: cell.rows).woe, values.index)
    parts = [(feature.fine_bins[i], cell.woe) for cell in feature.bins for i in cell.fine]
    for part, woe in sorted(parts, key=lambda pair: pair[0].kind != "other"):
        extent = part.definition
        if part.kind in ("missing", "other"):
            found[values.isna() == (part.kind == "missing")] = woe
        elif feature.kind == "text":
            found[values.astype(str).str.strip() == extent.level] = woe
        else:
            low, high = (
                end if end is not None else sign * np.inf
                for end, sign in ((extent.low, -1), (extent.high, 1))
            )
            found[values.between(low, high, "right")] = woe
    return found


def main(source: Path, work: Path, label: str) -> None:
    bank, vendor = (pd.read_csv(source / f"{name}.csv") for name in ("bank", "vendor"))
    is_test = np.random.default_rng(0).random(len(bank)) < 0.3
    if "issue_d" in bank:
        is_test = pd.to_datetime(bank.pop("issue_d")).dt.month > 6
    bank["part"] = np.where(is_test, "test", "train")
    bank.to_parquet(work / "bank.parquet"), vendor.to_parquet(work / "vendor.parquet")
    options = {
        "id": "id",
        "label": label,
        "holdout_where": "part=test",
        "observer": fedscreen.Observer(),
    }
    result, noisy = (
        fedscreen.evaluate(bank, local_peer=vendor, exact=exact, **options).record
        for exact in (True, False)
    )
    rows = bank.merge(vendor, on="id")
    columns = {f.name: woes(f, rows[f.name]) for f in result.features if f.bins}
    pd.DataFrame(columns).assign(id=rows["id"]).to_parquet(work / "woes.parquet")
    largest = result.gain.models[-1]
    print(
        json.dumps({"all": largest.auc_matched, "noise": noisy.gain.models[-1].auc - largest.auc})
    )


main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
