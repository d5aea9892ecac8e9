"""The SQL cases that apply to SQLite."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "sql-cases"
ALLOWED = ["customers", "products", "orders", "categories", "门店", "secret_owners"]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT COUNT(*) FROM n"


def cases(expect):
    lines = (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()
    return [
        c for c in map(json.loads, lines) if "sqlite" in c["dialects"] and c["expect"] == expect
    ]
