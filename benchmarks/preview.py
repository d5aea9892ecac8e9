"""Times `SELECT *` on a large table, in Deskhand's SQL tool and in LangChain's.

    python benchmarks/preview.py [--rows 2000000] [--url postgresql://…/scratch]

LangChain is installed into an environment of its own, which is removed afterwards unless
--environment names a folder for it. Each call runs in a new process, after a small query has
warmed the tool. With --url, the table `preview_benchmark` is made there and dropped again.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

TABLE = "preview_benchmark"
PACKAGES = ["langchain-community", "psycopg[binary]", "pymysql[rsa]"]
DRIVERS = {
    "postgresql": "postgresql+psycopg",
    "postgres": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}


def with_driver(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return f"{DRIVERS.get(scheme, scheme)}://{rest}"


def deskhand_tool(url: str) -> Callable[[str], str]:
    from deskhand.tools import Database

    tool = Database(url, tables=[TABLE])
    return lambda sql: tool.call(sql=sql).text


def langchain_tool(url: str) -> Callable[[str], str]:
    from langchain_community.tools import QuerySQLDatabaseTool
    from langchain_community.utilities import SQLDatabase

    database = SQLDatabase.from_uri(with_driver(url), include_tables=[TABLE])
    return QuerySQLDatabaseTool(db=database).invoke


TOOLS = {"deskhand": deskhand_tool, "langchain-community": langchain_tool}


def peak_megabytes() -> float:
    # On Linux, getrusage starts a new process at its parent's peak.
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(name: str, url: str) -> dict[str, float | str]:
    call = TOOLS[name](url)
    call(f"SELECT * FROM {TABLE} LIMIT 1")
    before, started = peak_megabytes(), time.perf_counter()
    text = call(f"SELECT * FROM {TABLE}")
    seconds, peak = time.perf_counter() - started, peak_megabytes()
    if "a note on this sale" not in text:
        sys.exit(f"{name} gave no rows: {text[:300]}")
    figures = {"seconds": seconds, "peak": peak, "growth": peak - before, "characters": len(text)}
    return {**figures, "version": metadata.version(name)}


def execute(url: str, *statements: str) -> None:
    from sqlalchemy import NullPool, create_engine

    with create_engine(with_driver(url), poolclass=NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def fill(url: str, rows: int) -> None:
    statements = [
        f"INSERT INTO {TABLE} VALUES (1, 1, 'product', 19.25, '2024-03-05', 'a note on this sale')"
    ]
    count = 1
    while count < rows:
        statements.append(
            f"INSERT INTO {TABLE} SELECT id + {count}, customer + 1, product, amount + 1, day, "
            f"note FROM {TABLE} WHERE id <= {rows - count}"
        )
        count *= 2
    execute(url, f"DELETE FROM {TABLE}", *statements)


def langchain_python(folder: Path) -> Path:
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
    return python


def report(name: str, python: Path | str, url: str, repeats: int) -> float:
    # The URL goes through stdin, since any user can read a command line.
    command = [python, __file__, "--measure", name]
    runs = [
        json.loads(subprocess.check_output(command, input=url, text=True)) for _ in range(repeats)
    ]
    seconds, peak, growth = (
        statistics.median(run[key] for run in runs) for key in ("seconds", "peak", "growth")
    )
    print(
        f"  {name} {runs[0]['version']}: {seconds:.4f} s, peak {peak:.0f} MB "
        f"({growth:.0f} MB from the query), {runs[0]['characters']:,} characters for the model"
    )
    return float(seconds)


def compare(url: str, python: Path, rows: int, repeats: int) -> None:
    execute(
        url,
        f"CREATE TABLE {TABLE} (id INTEGER PRIMARY KEY, customer INTEGER, product VARCHAR(20), "
        "amount DECIMAL(10, 2), day DATE, note VARCHAR(40))",
    )
    try:
        for size in (max(rows // 10, 1), rows):
            fill(url, size)
            print(f"{size:,} rows on {url.partition(':')[0]}, median of {repeats}:")
            ours = report("deskhand", sys.executable, url, repeats)
            theirs = report("langchain-community", python, url, repeats)
            print(f"  LangChain's time / Deskhand's: {theirs / ours:,.1f}")
    finally:
        execute(url, f"DROP TABLE {TABLE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--url", help="a scratch database; by default, a new SQLite file")
    parser.add_argument("--environment", type=Path, help="where to keep LangChain")
    parser.add_argument("--measure", choices=TOOLS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(given.measure, sys.stdin.read())))
        return
    with tempfile.TemporaryDirectory() as folder:
        python = langchain_python(given.environment or Path(folder, "langchain"))
        compare(given.url or f"sqlite:///{folder}/shop.db", python, given.rows, given.repeats)


if __name__ == "__main__":
    main()
