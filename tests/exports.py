"""A result's WOE of a table's rows, in each form that can be taken away."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fedscreen

QUIET = {"observer": fedscreen.Observer()}


def by_pandas(result, table, **options):
    return result.transform(table, **options, **QUIET)


def by_polars(result, table, **options):
    found = result.transform(pl.from_pandas(table), **options, **QUIET)
    assert isinstance(found, pl.DataFrame)
    return found.to_pandas()


def by_arrow(result, table, **options):
    found = result.transform(pa.Table.from_pandas(table), **options, **QUIET)
    assert isinstance(found, pa.Table)
    return found.to_pandas()


def by_duckdb(result, table, **options):
    with duckdb.connect() as database:
        database.register("applications", table)
        query = fedscreen.export(result, format="sql", **options, **QUIET)
        return _in_order_of(table, database.sql(query).df())


def by_sqlite(result, table, **options):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("applications", database, index=False)
        query = fedscreen.export(result, format="sql", **options, **QUIET)
        return _in_order_of(table, pd.read_sql(query, database))


FORMS = [by_pandas, by_polars, by_arrow, by_duckdb, by_sqlite]


def by_json(result, table):
    """Of tidy cells, with bins that hold their lower end, as optbinning's and toad's do."""
    woes = {}
    for feature in json.loads(fedscreen.export(result, format="json", **QUIET))["features"]:
        values = table[feature["name"]]
        bin_of = feature["bin_of"]
        if feature["dtype"] == "numerical":
            bins = np.array(bin_of["splits"], object)[np.digitize(values, feature["splits"])]
        else:
            bins = np.full(len(values), bin_of["other"], object)
            for group, index in zip(feature["splits"], bin_of["splits"], strict=True):
                bins[values.isin(group)] = index
        for code, index in zip(feature["special_codes"], bin_of["special_codes"], strict=True):
            bins[pd.to_numeric(values, errors="coerce") == code] = index
        bins[values.isna()] = bin_of["missing"]
        woes[feature["name"]] = [0 if i is None else feature["bins"][i]["woe"] for i in bins]
    return pd.DataFrame(woes)


def assert_counts_are_the_reports(result, woes, labels):
    """The goods and bads at each WOE, over the training rows and any held-out ones."""
    assert len(woes.columns)
    for name in woes.columns:
        bare = name.removeprefix("participant:")
        feature = [f for f in result.record.features if f.name == bare][-1 if bare != name else 0]
        reported = Counter()
        for each in feature.bins:
            reported[each.woe, 0] += each.goods + (each.goods_holdout or 0)
            reported[each.woe, 1] += each.bads + (each.bads_holdout or 0)
        assert Counter(zip(woes[name], labels, strict=True)) == reported, name


def _in_order_of(table, found):
    return found.set_index("id").loc[table["id"]].reset_index(drop=True)
