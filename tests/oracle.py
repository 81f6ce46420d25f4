"""The right answers on pooled plaintext, written from the conventions and not from the product."""

import math
from collections import Counter
from decimal import ROUND_HALF_UP, Context

import flint
import numpy as np
import pandas as pd


def vifs(columns):
    """By least squares: GVIF^(1/df) for a block of dummies, which for one column is the VIF."""
    blocks = {name: _block(values) for name, values in columns.items()}
    answers = {}
    for name, block in blocks.items():
        others = np.hstack([np.ones((len(block), 1)), *(b for n, b in blocks.items() if n != name)])
        residual = block - others @ np.linalg.lstsq(others, block, rcond=None)[0]
        ratio = np.linalg.slogdet(block.T @ block)[1] - np.linalg.slogdet(residual.T @ residual)[1]
        answers[name] = math.exp(ratio / block.shape[1])
    return answers


def _block(values):
    series = pd.Series(values)
    if pd.api.types.is_numeric_dtype(series):
        block = series.astype(float).fillna(series.mean()).to_numpy()[:, None]
    else:
        block = pd.get_dummies(series.fillna(""), drop_first=True).to_numpy(float)
    block = block - block.mean(axis=0)
    return block / np.linalg.norm(block, axis=0)


def stepwise(columns, limit=5, keep=(), ivs=None):
    """The names dropped, in order, and the VIFs of the rest. Number columns, initiator's first."""
    live, steps = {}, []
    for name in sorted(columns, key=lambda name: name not in keep):
        if vif_sum_rise(live, columns[name]) > 1e6:
            steps += [] if name in keep else [name]
        else:
            live[name] = columns[name]
    while True:
        current = {name: min(vif, 1e6) for name, vif in vifs(live).items()}
        over = {n: v for n, v in current.items() if v > limit * 1.0001 and n not in keep}
        if not over:
            return steps, current
        tied = [n for n in columns if n in over and max(over.values()) <= over[n] * 1.0001]
        worst = min(reversed(tied), key=lambda name: (ivs or {}).get(name, 0))
        if ivs:
            after = vifs({name: column for name, column in live.items() if name != worst})
            df = {name: _block(live[name]).shape[1] for name in after}
            partner = max(after, key=lambda name: (current[name] / after[name]) ** df[name])
            if partner not in keep and ivs[partner] < ivs[worst]:
                worst = partner
        steps.append(worst)
        del live[worst]


def vif_sum_rise(columns, new):
    target = _block(new)
    others = np.hstack([target[:, :0], *map(_block, columns.values())])
    weights = np.linalg.lstsq(others, target, rcond=None)[0]
    return (1 + (weights**2).sum()) / max(((target - others @ weights) ** 2).sum(), 1e-300)


def rounded(vif, digits, rows):
    """What `sealed` may show of a VIF."""
    if vif >= 1e6:
        return 1e6
    if vif > rows / 30:
        return rows // 30
    return float(Context(digits, ROUND_HALF_UP).create_decimal(f"{vif:.9g}"))


def divergence(first, second):
    total = 0
    for p, q in zip(first, second, strict=True):
        if p or q:
            p, q = (p or 0.5) / sum(first), (q or 0.5) / sum(second)
            total += (p - q) * math.log(p / q)
    return total


def binning(values, bins=10):
    """A function from a value to its bin, for a number column with many distinct values."""
    ordered = sorted(v for v in values if not math.isnan(v))
    cap = sorted(set(ordered))[-2]
    cuts = {min(ordered[math.ceil(i * len(ordered) / bins) - 1], cap) for i in range(1, bins)}
    return lambda value: "missing" if math.isnan(value) else sum(value > cut for cut in cuts)


def psi(expected, actual, learnt_from=None):
    bin_of = binning(expected if learnt_from is None else learnt_from)
    first, second = Counter(map(bin_of, expected)), Counter(map(bin_of, actual))
    names = list(first | second)
    return divergence([first[n] for n in names], [second[n] for n in names])


def tolerance(method, vif, is_text=False):
    return vif * (1e-6 + 4e-8 * vif + (1e-4 if method == "regression" or is_text else 0))


def assert_vifs(job, key, expected):
    """Under `sealed`, exactly the plaintext's digits. `key` is a feature's field, or "steps"."""
    result, method = job.result, job.result.settings["job"]["method"]
    found = {s.name: s.vif for s in result.steps} if key == "steps" else job.values(key)
    assert found.keys() == expected.keys()
    for name, vif in expected.items():
        if digits := job[name].vif_digits:
            assert method == "sealed"
            assert found[name] == rounded(vif, digits, result.matched_rows), (name, vif)
        else:
            assert abs(found[name] - vif) <= tolerance(method, vif, job[name].kind == "text"), name


def looks_uniform(data):
    """Whether each byte of the 8-byte words passes a chi-squared test (six deviations)."""
    cells = np.frombuffer(data[: len(data) // 8 * 8], np.uint8).reshape(-1, 8)
    assert len(cells) >= 64, "too little data to judge"
    values = 256 if len(cells) >= 2560 else 8
    for position in cells.T:
        counts = np.bincount(position.astype(int) * values // 256, minlength=values)
        mean = len(cells) / values
        if ((counts - mean) ** 2).sum() / mean > values + 6 * math.sqrt(2 * values) + 10:
            return False
    return True


def ring_product(a, b):
    """By python-flint, modulo x^N + 1 and 2^64. Slots hold coefficients 0, N/2, 1, N/2 + 1, ..."""
    size = len(a)
    a, b = (flint.fmpz_poly([int(v) for v in (*p[::2], *p[1::2])]) for p in (a, b))
    full = [int(v) for v in (a * b).coeffs()] + [0] * 2 * size
    reduced = [(full[i] - full[i + size]) % 2**64 for i in range(size)]
    return np.array(reduced, np.uint64).reshape(2, -1).T.ravel()


def pooled(values, least=30):
    """A text's levels as they enter VIF: the rare ones together, or else with the commonest."""
    if pd.api.types.is_numeric_dtype(values):
        return values
    values = values.fillna("")
    counts = values.map(values.value_counts())
    is_rare = counts < least
    return values.mask(is_rare, "(rare)" if is_rare.sum() >= least else values.mode()[0])


def in_bin(values, cell):
    """Which of a column's values a bin's definition names."""
    if cell.kind == "missing":
        return values.isna()
    extent = cell.definition
    if extent.level is not None or extent.value is not None:
        return values == (extent.value if extent.level is None else extent.level)
    low, high = (
        sign * np.inf if x is None else x for sign, x in ((-1, extent.low), (1, extent.high))
    )
    return (values > low) & (values <= high)


def assert_counts(feature, values, label):
    """Each bin holds the rows that it names. The few that none names are in one bin."""
    named = [(cell, in_bin(values, cell)) for cell in feature.bins if cell.kind != "other"]
    rest = ~np.any([rows for _, rows in named], axis=0)
    if other := [cell for cell in feature.bins if cell.kind == "other"]:
        named.append((other[0], rest & values.notna()))
        rest = rest & values.isna()
    spare = [(c.rows - rows.sum(), c.bads - label[rows].sum()) for c, rows in named]
    assert [pair for pair in spare if pair != (0, 0)] == [(rest.sum(), label[rest].sum())] * int(
        rest.any()
    )
    assert min(cell.rows for cell in feature.bins) >= 10 and rest.sum() < 20
