"""Writes the data and the case files: python -m evals.questions.build FOLDER"""

import argparse
import json
import sys
import tomllib
from pathlib import Path
from random import Random

from evals.questions import gold, sources

PARTS = ("tuning", "held-back")


def read(part):
    text = Path(__file__).with_name(f"{part}.toml").read_text(encoding="utf-8")
    return tomllib.loads(text)["case"]


def set_aside(questions):
    """The ids of a seeded third: one of every three in order of level, language and kind."""
    rng = Random(0)
    order = sorted(questions, key=lambda question: question["id"])
    order.sort(key=lambda q: (q["level"], q["language"], q["kind"], rng.random()))
    return {rng.choice(order[at : at + 3])["id"] for at in range(0, len(order), 3)}


def as_case(question):
    source = question["source"]
    tags = [question["level"], question["language"], question["kind"], Path(source).stem]
    case = {"id": question["id"], "question": question["question"], "tags": tags, "db": [source]}
    if question["kind"] == "unanswerable":
        return {**case, "unanswerable": True}
    if question["kind"] == "small-talk":
        return {**case, "calls": []}
    if question.get("either_sign"):  # "fell by 3%" and "changed by -3%" say the same
        return {**case, "expected": [[value, -value] for value in question["expected"]]}
    return {**case, "expected": question["expected"]}


def build(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources.SOURCES:
        sources.write(source, folder)
    for part in PARTS:
        questions = read(part)
        found = gold.answers(questions)
        if stale := [q["id"] for q in questions if q.get("expected") != found.get(q["id"])]:
            raise ValueError(f"The gold answers no longer match: {', '.join(stale)}")
        files = {part: questions}
        for level in ("simple", "hard"):
            files[f"{part}-{level}"] = [q for q in questions if q["level"] == level]
        for name, chosen in files.items():
            lines = "".join(json.dumps(as_case(q), ensure_ascii=False) + "\n" for q in chosen)
            (folder / f"{name}.jsonl").write_text(lines, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    build(folder)
    sys.stdout.write(f"Wrote the data, tuning.jsonl and held-back.jsonl to {folder}\n")
