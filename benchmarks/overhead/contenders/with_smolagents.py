"""smolagents is synchronous and an agent holds its run, so runs at once get an agent each."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import workload
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool
from workload import API_KEY, INSTRUCTIONS, MAX_TURNS, MODEL, TOOLS

# More threads than this only queue for the interpreter, since the server answers at once.
THREADS = 32


def look_up_async(job: int, record: int) -> str:
    return asyncio.run(workload.look_up_async(job, record))


look_up_async.__doc__ = workload.look_up_async.__doc__


@asynccontextmanager
async def agent(url: str):
    model = OpenAIModel(MODEL, api_base=url, api_key=API_KEY)
    tools = [tool(look_up_async if each is workload.look_up_async else each) for each in TOOLS]
    idle: list[ToolCallingAgent] = []

    def run(question: str) -> str:
        try:
            made = idle.pop()
        except IndexError:
            made = ToolCallingAgent(
                tools,
                model,
                instructions=INSTRUCTIONS,
                max_steps=MAX_TURNS,
                max_tool_threads=THREADS,
                verbosity_level=LogLevel.OFF,
            )
        answer = str(made.run(question))
        idle.append(made)
        return answer

    with ThreadPoolExecutor(THREADS) as pool:
        yield lambda question: asyncio.wrap_future(pool.submit(run, question))
