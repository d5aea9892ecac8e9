"""Where models are kept. A file gets its final name only when it is whole."""

import os
from pathlib import Path

import platformdirs

from deskhand.models.local.catalog import LocalSpec


def cache_folder() -> Path:
    if chosen := os.environ.get("DESKHAND_MODEL_CACHE"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("deskhand", appauthor=False) / "models"


def model_file(spec: LocalSpec, folder: Path) -> Path:
    return spec.path or folder / f"{spec.name}.gguf"


def work_folder(model: Path) -> Path:
    """Holds a model's partial downloads and conversion."""
    return model.with_suffix(".unfinished")


def cached_path(spec: LocalSpec) -> Path | None:
    """The model's file, if it can start with no download."""
    path = model_file(spec, cache_folder())
    # Unlike Path.is_file, this doesn't raise when the folder is unreadable.
    return path if os.path.isfile(path) else None  # noqa: PTH113


def publish(finished: Path, path: Path) -> None:
    """Give a finished file its name, in a way that also survives a power cut."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(path)
