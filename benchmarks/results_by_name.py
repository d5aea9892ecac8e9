"""Times a query and then `print(r1.amount.sum())`, through an agent, at two sizes.

python benchmarks/results_by_name.py
"""

import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from deskhand import Agent
from deskhand.testing import ScriptedModel, call
from deskhand.tools import Database, Python

FILL = """
CREATE TABLE sales AS
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)
SELECT i AS id, 'product ' || (i % 50) AS product, i * 7 AS amount FROM n
"""


def measure(rows: int, path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(FILL, [rows])
    model = ScriptedModel(
        call("database_query", sql="SELECT * FROM sales"),
        call("python_executor", code="print(r1.amount.sum())"),
        "Done.",
    )
    with Agent(model, [Database(path), python := Python()]) as agent:
        python.call(code="1")
        started = time.perf_counter()
        total = agent.run("Add up the sales.").steps[1].text
        seconds = time.perf_counter() - started
    if total != str(7 * sum(range(rows))):
        sys.exit(f"The total is wrong: {total}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{rows:,} rows: {seconds:.2f} s, peak {peak:.0f} MB outside the sandbox")


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            measure(int(sys.argv[1]), Path(folder, "shop.db"))
    else:
        for size in ("200000", "2000000"):
            subprocess.run([sys.executable, __file__, size], check=True)  # a peak of its own
