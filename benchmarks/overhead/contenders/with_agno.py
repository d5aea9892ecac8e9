from contextlib import asynccontextmanager

from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from workload import API_KEY, INSTRUCTIONS, MODEL, TOOLS


@asynccontextmanager
async def agent(url: str):
    model = OpenAILike(id=MODEL, base_url=url, api_key=API_KEY)
    made = Agent(model=model, tools=TOOLS, instructions=INSTRUCTIONS, telemetry=False)

    async def ask(question: str) -> str:
        return (await made.arun(question)).content

    yield ask
