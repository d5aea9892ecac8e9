"""Measures the time and peak memory of `deskhand batch` on SQLite as the rows grow tenfold.

python benchmarks/batch_growth.py [--tool] [ROWS...]

The model answers at once, so the time is Deskhand's own. A batch of one row gives the start-up,
which is left out of the time for each row. A row is one request, or with --tool two and a tool
call.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from batch_rig import ScriptedServer, environment, write_rows

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(rows: int, model: ScriptedServer) -> tuple[float, int, int]:
    """Seconds, peak resident bytes, and the queue's bytes."""
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as log:
        folder = Path(name)
        out = folder / "answers.jsonl"
        command = model.command("batch", write_rows(folder, rows), "--out", out)
        started = time.perf_counter()
        with subprocess.Popen(command, env=environment(folder), stderr=log) as batch:
            _, status, usage = os.wait4(batch.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read())
        model.check(out, rows)
        stored = sum(file.stat().st_size for file in folder.glob("*.queue*"))
    return seconds, usage.ru_maxrss * _RSS_UNIT, stored


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--tool", action="store_true")
    options = parser.parse_args()
    model = ScriptedServer(latency=0, calls_a_tool=options.tool)
    start_up, _, _ = measure(1, model)
    print(f"One row: {start_up:.1f} s\n")
    print("| Rows | Seconds | ms a row | Peak memory, MB | Queue, MB |\n|---|---|---|---|---|")
    for rows in options.rows:
        seconds, memory, stored = measure(rows, model)
        each = (seconds - start_up) / max(rows - 1, 1) * 1000
        print(
            f"| {rows:,} | {seconds:.1f} | {each:.1f} | {memory / 1e6:.0f} | {stored / 1e6:.1f} |",
            flush=True,
        )
