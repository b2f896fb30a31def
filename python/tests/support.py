"""What several tests need: the command, a seeded log, and questions that cover every report."""

import csv
import io
import random
import subprocess
import sys
import warnings
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

ROOT = Path(__file__).parents[2]
KEEP: dict[str, Any] = {
    "segment": ["plan", "arm"],
    "property": ["country", "country+plan"],
    "count": True,
    "sum": "amount",
}
GROUPS: dict[str, Any] = {"control": "arm:a", "variant": "arm:b"}

# Each is a report, its events and its keywords.
Question = tuple[str, list[str], dict[str, Any]]
QUESTIONS: list[Question] = [
    ("events", [], {}),
    ("events", [], {"from_": "2025-01-20", "to": "2025-01-25"}),
    ("active", ["login"], {}),
    ("active", ["rare"], {"by": "week", "week_start": "sunday"}),
    ("active", ["*"], {"by": "total", "split": "plan"}),
    ("active", ["buy|ra*"], {"window": 7, "to": "2025-03-01", "last": "5w"}),
    ("active", ["buy[country=NZ]"], {"by": "month"}),
    ("active", ["buy[country=DE][plan=pro]"], {"by": "week"}),
    ("active", ["login"], {"by": "week", "where": "plan:gold | any(rare:*)"}),
    ("active", ["login"], {"by": "total", "where": "times(rare) < 1 & sum(buy, amount) > 20"}),
    ("retention", ["login"], {"by": "week"}),
    ("retention", ["rare"], {"return_": "login", "cohort": "any", "periods": 3}),
    ("retention", ["login"], {"return_": "buy", "sum": "amount", "unbounded": True, "by": "week"}),
    ("retention", ["buy"], {"by": "week", "split": "country"}),
    ("lifecycle", ["buy"], {"by": "week", "split": "plan"}),
    ("stickiness", ["login"], {}),
    ("streaks", ["login"], {"min": 2, "split": "arm"}),
    ("streaks", ["rare"], {}),
    ("funnel", ["login", "buy", "rare"], {"window": 20, "entry": "any"}),
    ("funnel", ["buy", "login", "buy"], {"split": "country"}),
    ("funnel", ["rare", "login"], {"days_to_convert": True, "window": 90, "later_day": True}),
    ("funnel", ["login", "buy", "login"], {"window": "36h", "by": "week", "split": "plan"}),
    ("funnel", ["login", "buy"], {"window": 3, "by": "month"}),
    ("paths", ["buy"], {"steps": 2, "gap": "2d"}),
    ("paths", ["buy[country=DE]"], {"before": True, "gap": "1d", "split": "arm"}),
    ("retention", ["login"], {"offsets": "1,7,30"}),
    ("retention", ["buy"], {"by": "week", "sum": "amount", "cumulative": True}),
    ("compare", ["buy"], {**GROUPS, "sum": "amount"}),
    ("compare", ["login"], {**GROUPS, "count": True, "confidence": 99}),
    ("compare", ["login", "buy"], {**GROUPS, "window": "50h"}),
    ("total", ["buy"], {"sum": "amount", "by": "week", "split": "country"}),
    ("total", ["*"], {"by": "month"}),
    ("top", ["buy"], {"sum": "amount", "limit": 3}),
    ("compare", ["buy"], {**GROUPS, "split": "plan"}),
    ("compare", ["login", "buy"], {**GROUPS, "confidence": 90}),
    ("user", ["7", "login"], {"to": "2025-02-10"}),
    ("user", ["nobody", "login"], {"to": "2025-02-10"}),
]


def log(seed: int, users: int = 60, rows: int = 900) -> pa.Table:
    """Forty days, with an event, a plan and a country that only one user has."""
    rng, start = random.Random(seed), datetime(2025, 1, 1)

    def row(user: int, event: str, day: int, **others: object) -> dict[str, object]:
        is_sale = event == "buy"
        return {
            "user": user,
            "time": start + timedelta(days=day, seconds=rng.randrange(86400)),
            "event": event,
            "plan": [None, "free", "pro"][user % 3],
            "arm": "ab"[user % 2],
            "country": rng.choice(["DE", "FR", None]) if is_sale else None,
            "amount": Decimal(rng.randrange(1, 50_000)) / 10 if is_sale else None,
            **others,
        }

    events = ["login", "login", "buy"]
    common = [
        row(rng.randrange(users), rng.choice(events), rng.randrange(2, 40)) for _ in range(rows)
    ]
    return pa.Table.from_pylist(
        [
            *common,
            row(1, "login", 0),
            row(2, "rare", 20),
            row(3, "buy", 41, country="NZ", amount=Decimal("0.125"), plan="gold"),
        ]
    )


def ask(reports: object, question: Question) -> list[dict[str, Any]]:
    report, events, keywords = question
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This is counted by days")
        rows = getattr(reports, report)(*events, **keywords).to_dicts()
    # The last digits of a mean depend on the order in which shards are added.
    return [{k: round(v, 9) if isinstance(v, float) else v for k, v in r.items()} for r in rows]


def command(db: Path, *words: str) -> str:
    line = [sys.executable, "-m", "bitshelf", "--db", str(db), *words]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def ask_command(db: Path, question: Question) -> list[dict[str, str]]:
    report, words, keywords = question
    for name, value in keywords.items():
        words = [
            *words,
            "--" + name.strip("_").replace("_", "-"),
            *[str(value)] * (value is not True),
        ]
    return list(csv.DictReader(io.StringIO(command(db, report, *words, "--format", "csv"))))
