"""Seeded, made-up lending data, with the faults that screening is meant to find."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fedscreen import api
from fedscreen.arrays import Array
from fedscreen.report.result import Result

_PEOPLE = 36_000
# Each file's header.
_BANK = "id,applied,default,age,income,loan_amount,instalment,debt_ratio,housing,channel,customer"
_VENDOR = (
    "id,bureau_score,risk_index,enquiries_3m,card_utilisation,months_since_late,estimated_income,"
    "app_activity,handset,sim_age,country,phone"
)
_MONITORED = "applied,age,income,debt_ratio,housing,bureau_score,card_utilisation,app_activity"


def jobs(out: Path) -> list[tuple[str, Callable[..., Result], dict[str, Any]]]:
    """Write the data, and return each job's title, function and arguments."""
    data = out / "data"
    data.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(7)
    people = _people(rng)
    others = _people(rng)  # the partner's applicants
    known = rng.random(_PEOPLE) < np.where(people["default"], 0.84, 0.91)
    bank = _write(data / "bank.csv", people, _BANK, np.arange(30_000))
    vendor = _write(data / "vendor.csv", people, _VENDOR, rng.permutation(np.flatnonzero(known)))
    early = np.flatnonzero(people["applied"] < np.datetime64("2025-04-01"))
    late = np.flatnonzero(others["applied"] >= np.datetime64("2025-04-01"))
    development = _write(data / "development.csv", people, _MONITORED, early)
    partner = _write(data / "partner.csv", others, _MONITORED, late)
    screening = {
        "data": bank,
        "local_peer": vendor,
        "id": "id",
        "label": "default",
        "time": "applied",
        "special": [-999],
    }
    purchase = screening | {
        "bundle": {
            "score": ["bureau_score"],
            "conduct": ["enquiries_3m", "card_utilisation", "months_since_late"],
            "device": ["handset", "sim_age"],
        },
        "segment": ["customer"],
        "approval": 0.7,
        "loss": 4000,
        "profit": 600,
        "price": 5,
    }
    monitoring = {"data": development, "local_peer": partner, "time": "applied"}
    return [
        ("A bank screens a vendor's features", api.screen, screening),
        ("A bank checks a partner's population", api.stability, monitoring),
        ("A bank asks whether a vendor's data is worth its price", api.evaluate, purchase),
    ]


def _people(rng: np.random.Generator) -> dict[str, Array]:
    def noise(size: float = 1.0) -> Array:
        return rng.normal(0, size, _PEOPLE)

    def pick(levels: list[str], score: Array, cuts: list[float]) -> Array:
        return np.array(levels)[np.digitize(score, cuts)]

    risk, wealth, strain = rng.normal(size=(3, _PEOPLE))  # the traits behind every column
    day = rng.integers(0, 365, _PEOPLE)
    meter_change = 12 * (day > 240)  # from September on
    income = np.exp(10.7 + 0.45 * wealth)
    loan = np.exp(9.2 + 0.2 * wealth + 0.3 * strain + noise(0.3))
    score = 680 - 48 * risk + noise(40) - 22 * day / 365
    is_new = rng.random(_PEOPLE) < 0.4  # the bank has already weeded out its existing customers
    odds = np.exp(-2 + np.where(is_new, 1.3, 0.4) * risk - 0.35 * wealth + 0.45 * strain)
    late = np.clip(30 - 7 * risk + noise(14), 0, 90).round().astype(int)
    return {
        "id": np.char.mod("C%07d", rng.permutation(_PEOPLE)),
        "applied": np.datetime64("2025-01-01") + day,
        "default": (rng.random(_PEOPLE) < odds / (1 + odds)).astype(int),
        "age": np.clip(40 + 3 * wealth - 3 * risk + noise(9), 19, 75).astype(int),
        "income": income.round(-2).astype(int),
        "loan_amount": loan.round(-2).astype(int),
        "instalment": (loan / 32 * np.exp(noise(0.08))).round(2),
        "debt_ratio": np.clip(0.3 + 0.1 * strain + noise(0.06), 0, 1).round(3),
        "housing": pick(
            ["rent", "family", "mortgage", "own"], wealth - 0.4 * risk + noise(), [-0.4, 0, 1.3]
        ),
        "channel": pick(["branch", "web", "app"], noise(), [-0.8, 0.3]),
        "customer": np.where(is_new, "new", "existing"),
        "bureau_score": score.round().astype(int),
        "risk_index": ((850 - score) / 4 + noise(3)).round(1),
        "enquiries_3m": rng.poisson(np.exp(0.3 + 0.3 * risk + 0.25 * strain)),
        "card_utilisation": np.where(
            noise() > 1,
            "",
            np.clip(0.4 + 0.12 * (risk + strain) + noise(0.2), 0, 1.2).round(2).astype(str),
        ),
        "months_since_late": np.where(risk + noise() < -0.3, -999, late),
        "estimated_income": (income * np.exp(noise(0.1))).round(-2).astype(int),
        "app_activity": (50 + 5 * risk + noise(10) + meter_change).round(1),
        "handset": pick(["basic", "mid-range", "premium"], wealth + noise(1.2), [-0.7, 0.9]),
        "sim_age": rng.integers(1, 120, _PEOPLE),
        "country": np.full(_PEOPLE, "XX"),
        "phone": 19_900_000_000 + rng.permutation(_PEOPLE) * 37,
    }


def _write(path: Path, people: dict[str, Array], header: str, rows: Array) -> Path:
    names = header.split(",")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        writer.writerows(zip(*(people[name][rows] for name in names), strict=True))
    return path
