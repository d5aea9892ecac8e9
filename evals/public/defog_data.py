"""Reads the defog sample, and loads its databases into PostgreSQL."""

import csv
import itertools
import re

READER = "reader"
CHOICE = re.compile(r"\{([^{}]+)\}")


def load(folder):
    with (folder / "questions.csv").open(encoding="utf-8", newline="") as file:
        return [
            {
                "id": f"defog-{number:03}",
                "question": f"{row['question']}\n{row['instructions']}".strip(),
                "tags": [row["query_category"], row["db_name"]],
                "database": row["db_name"],
                "sql": accepted(row["query"]),
            }
            for number, row in enumerate(csv.DictReader(file), 1)
        ]


def accepted(written):
    """Every query that it stands for: `{a, b}` is any choice of them, and `{}` repeats that."""
    queries = []
    for query in filter(None, map(str.strip, written.split(";"))):
        if not (choice := CHOICE.search(query)):
            queries.append(query)
            continue
        columns = [column.strip() for column in choice[1].split(",")]
        for size in range(1, len(columns) + 1):
            for chosen in map(", ".join, itertools.combinations(columns, size)):
                queries.append(query.replace(choice[0], chosen).replace("{}", chosen))
    return queries


def is_ordered(case):
    """Most gold queries sort their rows, but defog minds the order only if it was asked for."""
    return "order_by" in case.tags or bool(
        re.search(r"(?i)\b(order|sort|arrange)\b", case.question)
    )


def install(folder, server):
    """Load each database, and return the URLs of an account that can only read, by name."""
    server.run(
        f"DROP ROLE IF EXISTS {READER}",
        f"CREATE ROLE {READER} LOGIN PASSWORD '{READER}-of-samples' IN ROLE pg_read_all_data",
    )
    urls = {}
    for script in sorted((folder / "databases").glob("*.sql")):
        server.create(script.stem, script.read_text(encoding="utf-8"))
        urls[script.stem] = server.url(script.stem, f"{READER}:{READER}-of-samples")
    return urls
