"""Runs smolagents in its own environment, and carries out its calls with the shared tools."""

import asyncio
import json
import os
from pathlib import Path
from subprocess import PIPE

from deskhand import RunResult, Usage
from evals.baselines.plain import MAX_TURNS

WORKER = Path(__file__).with_name("smol_worker.py")
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "OTEL_SDK_DISABLED": "true"}


async def answer(python, question, toolbox, endpoint):
    settings = {"temperature": endpoint.temperature, endpoint.max_tokens_field: endpoint.max_tokens}
    job = {
        "question": question,
        "instructions": toolbox.instructions,
        "tools": toolbox.offered,
        "max_steps": MAX_TURNS,
        "model": {
            "model_id": endpoint.id,
            "api_base": endpoint.base_url,
            "api_key": endpoint.api_key or "none",
            "extra_body": dict(endpoint.extra_body),
            **{name: value for name, value in settings.items() if value is not None},
        },
    }
    worker = await asyncio.create_subprocess_exec(
        python, "-I", WORKER, stdin=PIPE, stdout=PIPE, env=os.environ | QUIET, limit=2**24
    )
    try:
        worker.stdin.write(json.dumps(job).encode() + b"\n")
        async for line in worker.stdout:
            message = json.loads(line)
            if "error" in message:
                raise RuntimeError(message["error"])
            if "answer" in message:
                return RunResult(
                    message["answer"],
                    toolbox.steps,
                    Usage(**message["usage"]),
                    None,
                    [],
                    "answered",
                )
            result = await toolbox.call(message["tool"], message["arguments"])
            worker.stdin.write(json.dumps(result).encode() + b"\n")
        raise RuntimeError(f"smolagents gave no answer. Is it installed for {python}?")
    finally:
        if worker.returncode is None:
            worker.terminate()
        await worker.communicate()
