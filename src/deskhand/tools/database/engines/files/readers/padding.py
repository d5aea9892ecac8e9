"""Finds the cells of an xlsx sheet whose number format adds zeros, so that 7 is shown as 007.

The workbook library gives values only.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

#: As in 00000, 000\-00\-0000 or "A"000, but not 0, 0.00 or 0"kg".
_PADDED = re.compile(r'(?:"[^"0]*")?0(?:(?:\\?-)?0)+')


def padded_rows(path: Path, sheet: str) -> Iterator[dict[int, str]]:
    """For each row from the first, the pattern of each such cell, by its column."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        if not (patterns := _patterns(archive)) or not (part := _part(archive, sheet)):
            return
        done = 0
        with archive.open(part) as file:
            for _, row in ElementTree.iterparse(file):
                if row.tag.endswith("}row"):
                    for _ in range(done + 1, done := int(row.get("r") or done + 1)):
                        yield {}
                    yield _cells(row, patterns)
                    row.clear()


def shown(number: int, pattern: str) -> str:
    first, *rest = pattern.split("0")
    digits = str(number).zfill(len(rest))
    extra = len(digits) - len(rest)
    return first + digits[:extra] + "".join(map(str.__add__, digits[extra:], rest))


def column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _cells(row: ElementTree.Element, patterns: dict[str, str]) -> dict[int, str]:
    found, column = {}, 0
    for cell in row:
        column = column_number(cell.get("r", "").rstrip("0123456789").encode()) or column + 1
        if pattern := patterns.get(cell.get("s", "0")):
            found[column - 1] = pattern
    return found


def _patterns(archive: ZipFile) -> dict[str, str]:
    """By the number of the style."""
    padded = {
        each.get("numFmtId"): re.sub(r'["\\]', "", code)
        for each in _find(archive, "xl/styles.xml", "{*}numFmts/*")
        if _PADDED.fullmatch(code := each.get("formatCode", ""))
    }
    styles = _find(archive, "xl/styles.xml", "{*}cellXfs/*") if padded else []
    formats = enumerate(style.get("numFmtId") for style in styles)
    return {str(number): padded[key] for number, key in formats if key in padded}


def _part(archive: ZipFile, name: str) -> str | None:
    links = _find(archive, "xl/_rels/workbook.xml.rels", "*")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in _find(archive, "xl/workbook.xml", "{*}sheets/*"):
        if sheet.get("name") == name:
            key = next((value for tag, value in sheet.items() if tag.endswith("}id")), None)
            part = posixpath.join("/xl", targets.get(key, "")).lstrip("/")
            return part if part in archive.namelist() else None
    return None


def _find(archive: ZipFile, part: str, where: str) -> list[ElementTree.Element]:
    if part not in archive.namelist():
        return []
    return ElementTree.fromstring(archive.read(part)).findall(where)
