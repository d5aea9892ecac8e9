from contextlib import asynccontextmanager

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from workload import API_KEY, INSTRUCTIONS, MAX_TURNS, MODEL, TOOLS


@asynccontextmanager
async def agent(url: str):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=API_KEY))
    limits = UsageLimits(request_limit=MAX_TURNS)
    async with Agent(model, tools=TOOLS, instructions=INSTRUCTIONS) as made:

        async def ask(question: str) -> str:
            return (await made.run(question, usage_limits=limits)).output

        yield ask
