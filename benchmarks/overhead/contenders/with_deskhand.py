from contextlib import asynccontextmanager

from workload import API_KEY, INSTRUCTIONS, MAX_TURNS, MODEL, TOOLS

from deskhand import Agent, Model


@asynccontextmanager
async def agent(url: str):
    model = Model(MODEL, base_url=url, api_key=API_KEY)
    async with Agent(model, TOOLS, instructions=INSTRUCTIONS, max_turns=MAX_TURNS) as made:

        async def ask(question: str) -> str:
            result = await made.arun(question)
            if not result.figures or result.unchecked:
                raise AssertionError(f"The figure wasn't traced to its source: {result.figures}")
            return result.answer

        yield ask
