"""A file appears whole or not at all, and takes another's place only when that was asked for."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from deskhand.core.errors import SetupError


def check_target(path: Path, *, overwrite: bool) -> None:
    """Refuse now what `new_file` would refuse after the work is done."""
    with _explained(path):
        if not path.parent.is_dir():
            raise SetupError(f"There is no folder {path.parent}. Make it, or choose another.")
        if path.exists() and not path.is_file():
            raise SetupError(f"{path} isn't an ordinary file. Choose another name.")
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError


@contextmanager
def new_file(path: Path, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    check_target(path, overwrite=overwrite)
    draft = path.with_name(f".deskhand-{os.urandom(6).hex()}.part")
    with _explained(path):
        try:
            with draft.open("xb") as file:
                if overwrite and path.exists():
                    shutil.copymode(path, draft)  # a private file stays private
                yield file
                file.flush()
                os.fsync(file.fileno())
            if overwrite:
                draft.replace(path)
            else:
                _claim(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def _claim(draft: Path, path: Path) -> None:
    """Unlike a rename, this fails if the name was taken meanwhile."""
    try:
        path.hardlink_to(draft)
    except OSError:  # FAT and some shared drives have no links
        path.touch(exist_ok=False)
        draft.replace(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise SetupError(f"{path} exists. Choose another name, or add --force.") from None
    except OSError as error:
        raise SetupError(f"Can't write {path}: {error.strerror or error}.") from error
