"""One conversation's uploaded files. They form one source, so they join."""

import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from deskhand.apps.export.atomic import new_file
from deskhand.apps.web import reading
from deskhand.apps.web.agents import Agents
from deskhand.apps.web.refusals import Refusal, too_large
from deskhand.apps.web.shapes import Limits, Upload
from deskhand.core.errors import SetupError
from deskhand.core.workspace import Workspace
from deskhand.tools.database.engines.files.engine import Files
from deskhand.tools.database.engines.files.options import FileOptions

#: A folder's name can become part of a table's, so it is the same wherever the files are.
FOLDER = "uploads"


class Uploads:
    """Files stay in the workspace until `keep` moves them. Methods block, and any thread may call.

    Attributes:
        described: How each file was read, in the order that they came.
    """

    def __init__(self, agents: Agents, limits: Limits, workspace: Workspace) -> None:
        self.described: Sequence[Upload] = ()
        self._agents, self._limits, self._workspace = agents, limits, workspace
        self._paths: dict[str, Path] = {}
        self._temporary: set[Path] = set()
        self._removed: set[str] = set()
        self._engine: Files | None = None
        self._lock = threading.Lock()

    def restore(self, described: Sequence[Upload], folder: Path) -> None:
        self.described = described
        self._paths = {each.name: folder / FOLDER / Path(each.name).name for each in described}

    def check_room(self, size: int) -> None:
        most, advice = self._limits.uploads_per_conversation, "Remove one, or start a new one."
        if len(self.described) >= most:
            message = f"A conversation holds up to {most} files. {advice}"
            raise Refusal(413, "too_many_uploads", message)
        most = self._limits.upload_bytes_per_conversation
        if size + sum(each.bytes for each in self.described) > most:
            raise too_large("This conversation's files would be", most, advice)

    def add(self, received: Path, name: str) -> Upload:
        """Take the file. If it can't be read, nothing changes."""
        with self._lock:
            self.check_room(received.stat().st_size)
            scratch = self._workspace.new_folder()
            path = scratch / FOLDER / reading.unused_name(name, self._paths)
            try:
                path.parent.mkdir()
                shutil.move(received, path)
                reading.check_unpacked(path, self._limits.unpacked_bytes)
                self._adopt(self._paths | {path.name: path})
            except Exception as error:
                shutil.rmtree(scratch, ignore_errors=True)
                if not isinstance(error, SetupError):
                    raise
                message = str(error).replace(str(path), path.name)
                raise Refusal(422, "unreadable_file", message) from error
            self._temporary.add(path)
            return self.described[-1]

    def remove(self, name: str) -> None:
        with self._lock:
            if (path := self._paths.get(name)) is None:
                raise Refusal(404, "not_found", "This conversation has no file of that name.")
            self._adopt({other: p for other, p in self._paths.items() if other != name})
            self._removed.add(name)
            self._discard(path)

    def engine(self) -> Files | None:
        with self._lock:
            engine = self._engine = self._engine or self._load(self._paths)
            return engine

    def unload(self) -> None:
        """Free the memory. Whoever still uses the engine keeps it."""
        self._engine = None

    def keep(self, folder: Path) -> None:
        with self._lock:
            for name, path in self._paths.items():
                if path != (kept := folder / FOLDER / name):
                    kept.parent.mkdir(mode=0o700, exist_ok=True)
                    with path.open("rb") as original, new_file(kept, overwrite=True) as copy:
                        shutil.copyfileobj(original, copy)
                    kept.chmod(0o600)
                    self._paths[name] = kept
                    self._discard(path)
            for name in self._removed - self._paths.keys():
                (folder / FOLDER / name).unlink(missing_ok=True)

    def _discard(self, path: Path) -> None:
        """A stored file may be another branch's, so only `keep` removes those."""
        if path in self._temporary:
            self._temporary.remove(path)
            path.unlink(missing_ok=True)

    def _load(self, paths: dict[str, Path]) -> Files | None:
        given = self._agents.settings
        options = FileOptions(
            given.date_order, given.decimal_mark, samples=given.samples, is_upload=True
        )
        return Files([*paths.values()], None, options) if paths else None

    def _adopt(self, paths: dict[str, Path]) -> None:
        """All are described anew, since one file can change the names of another's tables."""
        counts = {each.name: len(each.tables) for each in self.described}
        described, can_chart = [], self._agents.offers("chart")
        if engine := self._load(paths):
            tables = reading.tables_of(engine)
            for name, path in paths.items():
                count = counts.get(name, len(tables))
                own, tables = tables[:count], tables[count:]
                described.append(reading.describe(path, own, engine, can_chart=can_chart))
        self._paths, self._engine, self.described = paths, engine, described
