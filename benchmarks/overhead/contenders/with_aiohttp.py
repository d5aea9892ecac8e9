"""The floor: no validation, limits, retries or checks."""

import asyncio
import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import aiohttp
from workload import API_KEY, INSTRUCTIONS, MODEL, TOOLS

TYPES = {int: "integer", float: "number", str: "string"}
BY_NAME = {each.__name__: each for each in TOOLS}


def schema(function) -> dict:
    parameters = inspect.signature(function).parameters
    fields = {name: {"type": TYPES[each.annotation]} for name, each in parameters.items()}
    described = {
        "name": function.__name__,
        "description": inspect.getdoc(function),
        "parameters": {"type": "object", "properties": fields, "required": list(fields)},
    }
    return {"type": "function", "function": described}


@asynccontextmanager
async def agent(url: str):
    schemas, pool = [schema(each) for each in TOOLS], ThreadPoolExecutor(32)

    async def run(call: dict) -> dict:
        function = BY_NAME[call["function"]["name"]]
        arguments = json.loads(call["function"]["arguments"])
        if inspect.iscoroutinefunction(function):
            result = await function(**arguments)
        else:
            result = await asyncio.wrap_future(pool.submit(function, **arguments))
        return {"role": "tool", "tool_call_id": call["id"], "content": result}

    async def ask(question: str) -> str:
        messages = [
            {"role": "system", "content": INSTRUCTIONS},
            {"role": "user", "content": question},
        ]
        while True:
            body = {"model": MODEL, "messages": messages, "tools": schemas}
            async with http.post(f"{url}/chat/completions", json=body) as response:
                message = (await response.json())["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            messages += [message, *await asyncio.gather(*map(run, message["tool_calls"]))]

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {API_KEY}"}) as http:
        yield ask
