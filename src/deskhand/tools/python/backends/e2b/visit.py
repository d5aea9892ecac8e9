"""The steps of one call, in a sandbox that is already running."""

import asyncio
import re
import shlex
from collections.abc import Sequence

import pyarrow as pa
from e2b import CommandExitException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, ExecutionError, OutputMessage, Result

from deskhand.core.errors import ToolError
from deskhand.core.secrets import one_line
from deskhand.core.threads import in_thread
from deskhand.tools.python import packages
from deskhand.tools.python.backends.base import Job, Outcome
from deskhand.tools.python.backends.e2b import cargo
from deskhand.tools.python.backends.printed import TOO_MUCH, Printed, timed_out

TRANSFER_SECONDS = 120

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# How IPython heads a frame of the code itself, as against a library's.
_OWN_FRAME = re.compile(r"Cell In ?\[\d+\], line (\d{1,9})")
_EVERYWHERE = "0.0.0.0/0"


async def visit(sandbox: AsyncSandbox, job: Job) -> Outcome:
    notes = []
    if job.packages:
        await _install(sandbox, job.packages)
        if not await _went_offline(sandbox):
            if job.tables:
                raise ToolError(
                    "E2B didn't confirm that the internet was off after the install, so "
                    f"{', '.join(job.tables)} wasn't uploaded. Call again without `packages`."
                )
            notes.append("The internet may have stayed on after the install.")
    if job.tables:
        await _upload(sandbox, job)
    printed, results = Printed(), list[Result]()
    error, finished = await _execute(sandbox, job, printed, results)
    value = next((result.text for result in results if result.is_main_result), None)
    files, table, left_out = cargo.figures([r.png for r in results if r.png]), None, 0
    if finished:
        try:
            parcel, table = await _collect(sandbox, has_value=value is not None)
            files, left_out = [*parcel.files.items(), *files], parcel.left_out
        except (SandboxException, ToolError, TimeoutError, ValueError, ArithmeticError) as cause:
            why = str(cause) if isinstance(cause, ToolError) else "They couldn't be read."
            notes.append(f"No written file or whole table came back from E2B. {why}")
    saved = await in_thread(lambda: cargo.save(files, job.new_folder))
    if left_out := left_out + len(files) - len(saved):
        limits = f"{cargo.MAX_FILES} files and {cargo.MAX_FILE_BYTES >> 20} MB"
        notes.append(f"Files left out, past the limit of {limits}: {left_out}.")
    return Outcome(
        output=str(printed),
        value=value if table is None else None,
        table=table,
        error=error,
        files=saved,
        notes=notes,
    )


async def _install(sandbox: AsyncSandbox, wanted: Sequence[str]) -> None:
    command = shlex.join(["pip", *packages.PIP_INSTALL, *wanted])
    try:
        await sandbox.commands.run(command, timeout=packages.INSTALL_SECONDS)
    except CommandExitException as error:
        raise packages.failure(wanted, packages.pip_complaint(error.stderr)) from None


async def _went_offline(sandbox: AsyncSandbox) -> bool:
    try:
        await sandbox.update_network({"allow_internet_access": False})
        info = await sandbox.get_info()
    except Exception:  # whatever went wrong, nothing was confirmed
        return False
    rules = info.network or {}
    denied = info.allow_internet_access is False or _EVERYWHERE in rules.get("deny_out", ())
    return denied and not rules.get("allow_out")


async def _upload(sandbox: AsyncSandbox, job: Job) -> None:
    data = await in_thread(lambda: cargo.packed(job.tables))
    await sandbox.files.write(cargo.TABLES, data, request_timeout=TRANSFER_SECONDS)
    loading = await sandbox.run_code(cargo.loading_code(), timeout=TRANSFER_SECONDS)
    if loading.error:
        cause = one_line(f"{loading.error.name}: {loading.error.value}")
        raise ToolError(f"E2B couldn't load {', '.join(job.tables)} ({cause}). Select less in SQL.")


async def _execute(
    sandbox: AsyncSandbox, job: Job, printed: Printed, results: list[Result]
) -> tuple[str | None, bool]:
    """The error, if any, and whether the notebook is free again."""

    def on_print(message: OutputMessage) -> None:
        printed.add(message.line)
        if printed.overflowed:
            raise ToolError(TOO_MUCH)

    try:
        # The SDK's limit is on silence, so it never stops code that keeps printing.
        async with asyncio.timeout(job.timeout):
            execution = await sandbox.run_code(
                job.code,
                on_stdout=on_print,
                on_stderr=on_print,
                on_result=results.append,
                timeout=0,
            )
    except TimeoutError:
        return timed_out(job.timeout), False
    except TimeoutException:
        return "The sandbox ended while the code ran. It may have run out of memory.", False
    except ToolError as error:
        return str(error), False
    return _traceback(execution.error, job.code) if execution.error else None, True


def _traceback(error: ExecutionError, code: str) -> str:
    lines = code.split("\n")
    numbers = dict.fromkeys(map(int, _OWN_FRAME.findall(_COLOURS.sub("", str(error.traceback)))))
    places = [f"  line {n}: {lines[n - 1].strip()[:200]}" for n in numbers if 0 < n <= len(lines)]
    return "\n".join(["Traceback:", *places[-5:], f"{error.name}: {error.value}"])


async def _collect(
    sandbox: AsyncSandbox, *, has_value: bool
) -> tuple[cargo.Parcel, pa.Table | None]:
    data = bytearray()
    async with asyncio.timeout(TRANSFER_SECONDS):
        await sandbox.run_code(cargo.packing_code(has_value=has_value), timeout=0)
        async with await sandbox.files.read(cargo.PARCEL, format="stream") as stream:
            async for chunk in stream:
                data += chunk
                if len(data) > cargo.MAX_PARCEL_BYTES:
                    raise ToolError(f"They are over {cargo.MAX_PARCEL_BYTES >> 20} MB. Make less.")
    parcel = await in_thread(lambda: cargo.Parcel.model_validate_json(data))
    return parcel, await in_thread(parcel.whole_table)
