"""A child's whole life: confine itself, wait for a job, run it and reply."""

import atexit
import contextlib
import gc
import io
import json
import os
import select
import socket
import sys
import tempfile
import threading
import types
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from deskhand.tools.python.backends.local import limits, wire
from deskhand.tools.python.backends.local.inside import (
    confine,
    execute,
    figures,
    frames,
    kernel,
    warmup,
)


def serve(channel: socket.socket, confinement: confine.Confinement, server: int) -> None:
    kernel.die_with_parent()
    if os.getppid() != server:
        return
    requests = channel.makefile("rb")
    setup = json.loads(requests.readline())
    folder, packages = Path(setup["folder"]), setup["packages"] and Path(setup["packages"])
    in_use = confinement.apply(channel, folder, packages)
    _furnish(folder, packages)
    channel.sendall(wire.MARK)
    if not select.select([channel], [], [], 0.005)[0]:
        warmup.rehearse()
    job = json.loads(requests.readline())
    confine.cap_job(in_use + (job["memory_mb"] << 20), job["timeout"])
    header, pieces = _answer(job, requests, channel)
    with channel.makefile("wb") as replies:
        replies.writelines([wire.line(header), *pieces])
    channel.shutdown(socket.SHUT_WR)


def _furnish(folder: Path, packages: Path | None) -> None:
    # Hidden, so that caches and temporary files aren't taken for results.
    (scratch := folder / ".tmp").mkdir()
    tempfile.tempdir = str(scratch)
    os.environ.update(HOME=str(folder), TMPDIR=str(scratch))
    sys.path += [str(path) for path in (packages, folder) if path]
    np.random.seed()  # `random` seeds itself after a fork
    # Unbuffered, so that what was printed is kept even if the code is killed.
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.FileIO(handle, "w", closefd=False), "utf-8", "backslashreplace", write_through=True
        )
        for handle in (1, 2)
    )
    figures.collector.folder = folder


def _answer(
    job: dict[str, Any], requests: IO[bytes], channel: socket.socket
) -> tuple[dict[str, Any], list[Any]]:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    names = vars(main)
    header: dict[str, Any] = {}
    pieces: list[Any] = []
    dates: set[str] = set()
    try:
        try:
            for name in job["tables"]:
                stream = pa.ipc.open_stream(requests)
                dates |= {field.name for field in stream.schema if pa.types.is_date(field.type)}
                names[name] = frames.to_frame(stream.read_all())
        finally:
            channel.shutdown(socket.SHUT_RD)
            channel.sendall(wire.MARK)
        value = execute.run(job["code"], names)
        threading._shutdown()  # type: ignore[attr-defined]  # waits for threads, as Python does
        atexit._run_exitfuncs()
        if isinstance(value, pd.DataFrame | pd.Series) and value.shape[1:] != (0,):
            header["columns"], pieces = wire.pack(*frames.to_columns(value, names, dates))
        elif value is not None and not figures.collector.takes(value):
            header["value"] = repr(value)[: limits.VALUE_CHARACTERS + 1]
        figures.collector.finish()
    except BaseException as error:
        header, pieces = {"error": execute.explain(error, job["code"], job["memory_mb"])}, []
    _flush_open_files()
    return header | figures.collector.flags, pieces


def _flush_open_files() -> None:
    """Python would on its way out, but a child leaves by `os._exit`."""
    with contextlib.suppress(MemoryError):
        for item in gc.get_objects():
            if type(item) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(OSError, ValueError):
                    item.flush()
