"""The kinds of file, chosen by suffix. Each writer also works on its own, on any binary stream."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from deskhand.apps.export.atomic import new_file
from deskhand.core.errors import SetupError

if TYPE_CHECKING:
    import pyarrow as pa

    from deskhand.apps.export.report import Report

TABLES = (".csv", ".xlsx", ".parquet")
REPORTS = (".html", ".md")


def suffix_of(path: Path, allowed: tuple[str, ...]) -> str:
    if (suffix := path.suffix.lower()) not in allowed:
        raise SetupError(
            f"The file's name chooses its format, and {path.name!r} ends in none of: "
            f"{', '.join(allowed)}."
        )
    return suffix


def write_table(table: "pa.Table", file: BinaryIO, suffix: str, name: str = "") -> list[str]:
    """Returns what the user should hear about the file. `name` is for a workbook's sheet."""
    if suffix == ".csv":
        from deskhand.apps.export.delimited import write_csv

        return write_csv(table, file)
    if suffix == ".xlsx":
        from deskhand.apps.export.workbook import write_xlsx

        return write_xlsx(table, file, name)
    from pyarrow import parquet

    parquet.write_table(table, file)
    return []


def save_table(table: "pa.Table", path: Path, *, overwrite: bool = False) -> list[str]:
    suffix = suffix_of(path, TABLES)
    with new_file(path, overwrite=overwrite) as file:
        return write_table(table, file, suffix, path.stem)


def save_report(report: "Report", path: Path, *, overwrite: bool = False) -> None:
    from deskhand.apps.export.markdown import as_markdown
    from deskhand.apps.export.page import as_html

    render = as_html if suffix_of(path, REPORTS) == ".html" else as_markdown
    with new_file(path, overwrite=overwrite) as file:
        file.write(render(report).encode())
