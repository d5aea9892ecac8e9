import json
from collections import Counter

import pytest

from deskhand.tools import Database
from evals.questions import build, gold, sources

QUESTIONS = [question for part in build.PARTS for question in build.read(part)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    built = tmp_path_factory.mktemp("questions")
    build.build(built)
    return built


def test_the_gold_answers_still_hold():
    assert gold.answers(QUESTIONS) == {q["id"]: q["expected"] for q in QUESTIONS if "expected" in q}


def test_a_tie_for_first_place_is_refused():
    tied = {"id": "x", "source": "college.db", "gold": "SELECT Title, 1 FROM Course", "top": 1}
    with pytest.raises(ValueError, match="tied"):
        gold.answers([tied])


def test_the_mix():
    assert len({q["id"] for q in QUESTIONS}) == len({q["question"] for q in QUESTIONS}) == 144
    assert Counter(q["level"] for q in QUESTIONS) == {"simple": 72, "hard": 72}
    assert Counter(q["language"] for q in QUESTIONS) == {"en": 108, "zh": 36}


def test_the_seeded_third_is_the_one_set_aside():
    assert build.set_aside(QUESTIONS) == {q["id"] for q in build.read("held-back")}


def test_each_case_names_a_built_source(folder):
    for part in build.PARTS:
        lines = (folder / f"{part}.jsonl").read_text(encoding="utf-8").splitlines()
        assert len(lines) == len(build.read(part))
        assert all((folder / json.loads(line)["db"][0]).is_file() for line in lines)


@pytest.mark.parametrize("source", sources.SOURCES)
def test_deskhand_reads_every_row(folder, source):
    database = Database(folder / source)
    for definition, rows in sources.tables(source).items():
        result = database.call(sql=f"SELECT count(*) FROM {definition.split('(')[0]}")
        assert result.rows == [[len(rows)]], result.text
    database.close()
