"""optbinning and scikit-learn on the pooled files. It runs in an interpreter of its own.

Usage: pooled_models.py BANK VENDOR LABEL [WOES]. The bank's column `part` says which rows are
`test`. Prints the held-out AUC on the matched rows: of the bank's features, of all, and of a file
of WOEs.
"""

import json
import sys

import pandas as pd
from optbinning import BinningProcess
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score


def main(bank_file: str, vendor_file: str, label: str, our_woes: str = "") -> None:
    bank = pd.read_parquet(bank_file)
    # Filtered as it is read, since a vendor's whole table would not fit in memory.
    vendor = pd.read_parquet(vendor_file, filters=[("id", "in", bank["id"].tolist())])
    rows = bank.merge(vendor, on="id").set_index("id")
    y, is_test = rows.pop(label), rows.pop("part") == "test"
    x = rows.drop(columns=["day", "channel", "issue_d"], errors="ignore")
    texts = list(x.select_dtypes(exclude="number"))
    x = x.astype(dict.fromkeys(texts, object))
    binning = BinningProcess(list(x), categorical_variables=texts).fit(x[~is_test], y[~is_test])
    woes = binning.transform(x, metric_missing="empirical").set_index(x.index)

    def auc(columns: pd.DataFrame) -> float:
        model = LogisticRegression(max_iter=1000).fit(columns[~is_test], y[~is_test])
        return roc_auc_score(y[is_test], model.decision_function(columns[is_test]))

    found = {"own": auc(woes[x.columns.intersection(bank.columns)]), "all": auc(woes)}
    if our_woes:
        found["our bins"] = auc(pd.read_parquet(our_woes).set_index("id").loc[x.index])
    print(json.dumps(found))


main(*sys.argv[1:])
