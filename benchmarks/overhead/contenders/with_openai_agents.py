from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from workload import API_KEY, INSTRUCTIONS, MAX_TURNS, MODEL, TOOLS


@asynccontextmanager
async def agent(url: str):
    set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=url, api_key=API_KEY) as client:
        made = Agent(
            name="clerk",
            instructions=INSTRUCTIONS,
            model=OpenAIChatCompletionsModel(MODEL, client),
            tools=[function_tool(each) for each in TOOLS],
        )

        async def ask(question: str) -> str:
            return (await Runner.run(made, question, max_turns=MAX_TURNS)).final_output

        yield ask
