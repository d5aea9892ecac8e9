"""From what the user typed to a `LocalSpec`, with no network."""

from pathlib import Path

from deskhand.core.errors import SetupError
from deskhand.models.local.cache import cached_path
from deskhand.models.local.catalog import CATALOG, LocalSpec

BEST = "local"


def is_local(name: str) -> bool:
    return name == BEST or name in CATALOG or name.lower().endswith(".gguf")


def spec_for(name: str) -> LocalSpec:
    """The model that a name means. With nothing cached, `local` is a guess until it starts."""
    if name == BEST:
        best_first = list(CATALOG.values())
        return next(filter(cached_path, best_first), best_first[0])
    if name in CATALOG:
        return CATALOG[name]
    if is_local(name):
        return _own_file(name)
    raise SetupError(
        f"{name!r} is not a local model. Use {BEST}, {', '.join(CATALOG)} or a .gguf file's path."
    )


def _own_file(name: str) -> LocalSpec:
    try:
        path = Path(name).expanduser().absolute()
        if not path.is_file():
            raise SetupError(f"There is no model file at {str(path)!r}. Check the path.")
        with path.open("rb") as file:
            magic = file.read(4)
    except (OSError, RuntimeError) as error:  # RuntimeError: ~someone has no home folder
        raise SetupError(f"Can't read {name!r} ({error}). Check the path and its rights.") from None
    if magic != b"GGUF":
        raise SetupError(f"{str(path)!r} is not a GGUF file. Download it again, or choose another.")
    return LocalSpec(name=name, title=path.stem, path=path)
