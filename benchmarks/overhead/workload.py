"""The five tools that every framework gets, as plain functions."""

import asyncio
import time

INSTRUCTIONS = "Answer from the records."
MODEL, API_KEY = "scripted", "not-a-real-key"
MAX_TURNS = 1000
RESULT_BYTES = 500
SLOW_SECONDS = 0.2

#: The records read so far, for each job under way.
records_read: dict[int, list[int]] = {}


def balance(job: int, record: int) -> int:
    return 10_000 + (job * 7919 + record * 104_729) % 90_000


def look_up(job: int, record: int) -> str:
    """Read one record.

    Args:
        job: The job's number.
        record: The record's number.
    """
    records_read[job].append(record)
    start, end = f"Record {record} says ", f" balance {balance(job, record)};"
    return (start + "the account is in good order " * 20)[: RESULT_BYTES - len(end)] + end


def look_up_slowly(job: int, record: int) -> str:
    """Read one record from the archive.

    Args:
        job: The job's number.
        record: The record's number.
    """
    time.sleep(SLOW_SECONDS)
    return look_up(job, record)


async def look_up_async(job: int, record: int) -> str:
    """Read one record from a remote office.

    Args:
        job: The job's number.
        record: The record's number.
    """
    await asyncio.sleep(SLOW_SECONDS)
    return look_up(job, record)


def multiply(left: float, right: float) -> str:
    """Multiply two numbers.

    Args:
        left: The first number.
        right: The second number.
    """
    return str(left * right)


def count_word(text: str, word: str) -> str:
    """Count a word in a text.

    Args:
        text: The text to search.
        word: The word to count.
    """
    return str(text.split().count(word))


TOOLS = [look_up, look_up_slowly, look_up_async, multiply, count_word]
