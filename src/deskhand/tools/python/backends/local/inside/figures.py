"""Makes one file of each figure, whether the code shows it, saves it or leaves it open."""

import functools
import itertools
import os
import warnings
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib._pylab_helpers import Gcf
from matplotlib.artist import Artist
from matplotlib.container import Container
from matplotlib.figure import Figure

from deskhand.tools.python.backends.local import limits

_GLYPH_WARNING = r"Glyph \d+ .*missing from"
_savefig = Figure.savefig


class Collector:
    def __init__(self) -> None:
        self.folder = Path()
        self.flags: dict[str, bool] = {}
        self._count = 0
        self._saved: weakref.WeakKeyDictionary[Figure, list[object]] = weakref.WeakKeyDictionary()

    def save(self, figure: Figure, fname: Any, **options: Any) -> None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _GLYPH_WARNING)
            _savefig(figure, fname, **options)
        if any(str(warning.message).startswith("Glyph ") for warning in caught):
            self.flags["lacks_glyphs"] = True
        target = getattr(fname, "name", None) if hasattr(fname, "write") else fname
        if isinstance(target, str | os.PathLike) and self._is_returned(Path(target)):
            self._saved[figure] = _contents(figure)

    def keep(self, figure: Figure) -> None:
        contents = _contents(figure)
        if not contents or self._saved.get(figure) == contents:
            return
        if self._count == limits.FIGURES:
            self.flags["too_many_figures"] = True
            return
        self._count += 1
        paths = (self.folder / f"figure_{number}.png" for number in itertools.count(1))
        self.save(figure, next(path for path in paths if not path.exists()), bbox_inches="tight")

    def finish(self) -> None:
        """Keep and close every open figure, which is also what showing them means."""
        for manager in sorted(Gcf.get_all_fig_managers(), key=lambda manager: manager.num):
            self.keep(manager.canvas.figure)
        Gcf.destroy_all()

    def takes(self, value: object) -> bool:
        """Whether the last expression is only a handle on a figure, with nothing to read in it."""
        if isinstance(value, Figure):
            self.keep(value)
        if isinstance(value, list | np.ndarray):
            value = next(iter(value.flat if isinstance(value, np.ndarray) else value), None)
        return isinstance(value, Artist | Container)

    def _is_returned(self, path: Path) -> bool:
        path = path.resolve()
        return path.is_relative_to(self.folder) and not any(
            part.startswith(".") for part in path.relative_to(self.folder).parts
        )


collector = Collector()


def install() -> None:
    @functools.wraps(_savefig)
    def savefig(self: Figure, fname: Any, **options: Any) -> None:
        collector.save(self, fname, **options)

    def show(*_: Any, **__: Any) -> None:
        collector.finish()

    def show_one(self: Figure, *_: Any, **__: Any) -> None:
        collector.keep(self)

    Figure.savefig, Figure.show, plt.show = savefig, show_one, show  # type: ignore[method-assign]
    warnings.filterwarnings("ignore", _GLYPH_WARNING)  # a note tells the user instead


def _contents(figure: Figure) -> list[object]:
    """What is drawn. A saved figure with more drawn on it since is a new picture."""
    groups: list[Iterable[Artist]] = [figure.texts, figure.images]
    for axes in figure.axes:
        groups += [[axes], axes.lines, axes.patches, axes.collections, axes.images]
    return [weakref.ref(artist) for group in groups for artist in group]
