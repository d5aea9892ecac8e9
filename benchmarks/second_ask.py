"""Times two `deskhand ask` commands on one database, from their start to their first tool call.

python benchmarks/second_ask.py DATABASE "FIRST QUESTION" "SECOND QUESTION" [MODEL]
"""

import os
import subprocess
import sys
import tempfile
import time


def seconds_to_a_call(database: str, question: str, model: str, home: str) -> float:
    flags = ["--offline", "--db", database, "--model", model]
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "deskhand", "ask", *flags, question],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"DESKHAND_HOME": home},
    ) as command:
        for line in command.stderr:
            if line.startswith("r1 "):
                seconds = time.perf_counter() - started
                command.terminate()
                return seconds
    sys.exit(f"No tool was called for: {question}")


if __name__ == "__main__":
    database, *questions = sys.argv[1:4]
    model = sys.argv[4] if sys.argv[4:] else "smollm3"
    with tempfile.TemporaryDirectory() as home:
        first, second = (seconds_to_a_call(database, q, model, home) for q in questions)
    print(f"first {first:.1f} s, second {second:.1f} s: {first / second:.1f} times as fast")
