"""Time and peak memory for loading a large CSV file.

Usage: python benchmarks/big_csv.py [MEGABYTES]
"""

import random
import resource
import sys
import tempfile
import time
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from deskhand.tools import Database

CITIES = ["London", "Köln", "北京", "São Paulo", "New York"]


def write(path: Path, size: int) -> tuple[int, Decimal]:
    """A file with a title, written numbers, an N/A at the end and a total. Gives count and sum."""
    chance = random.Random(0)
    days = [f"{date(2020, 1, 1) + timedelta(n):%d/%m/%Y}" for n in range(2000)]
    count = cents = 0
    with path.open("w", encoding="utf-8") as file:
        file.write("Sales\n\nid,code,day,city,customer,quantity,amount,note\n")
        while file.tell() < size:
            for _ in range(10_000):
                n = chance.randrange(10**7)
                count, cents = count + 1, cents + n
                file.write(
                    f"{count},{n % 9973:05},{days[n % 2000]},{CITIES[n % 5]},Customer {n % 50021},"
                    f'{n % 40},"${n / 100:,.2f}",Order {n:x} by the web shop\n'
                )
        file.write(f"{count + 1},00001,{days[0]},London,Customer 1,1,N/A,\n")
        file.write(f"Total,,,,,,{Decimal(cents) / 100},\n")
    return count + 1, Decimal(cents) / 100


def main() -> None:
    megabytes = int(sys.argv[1]) if sys.argv[1:] else 1000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sales.csv")
        expected = write(path, megabytes * 10**6)
        start = time.perf_counter()
        reports = [start]
        tool = Database(path, progress=lambda _: reports.append(time.perf_counter()))
        loaded = time.perf_counter()
        result = tool.call(sql="SELECT count(*), sum(amount) FROM sales")
        queried = time.perf_counter()
    assert result.rows == [list(expected)], result.text
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    silence = max(b - a for a, b in zip(reports, [*reports[1:], loaded], strict=True))
    print(f"{megabytes} MB, {expected[0]:,} rows; the count and the sum are exact")
    print(f"load {loaded - start:.1f} s, query {queried - loaded:.2f} s, peak {peak / 1e6:.0f} MB")
    print(f"{len(reports) - 1} progress reports, at most {silence:.1f} s apart")


if __name__ == "__main__":
    main()
