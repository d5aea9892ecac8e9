from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from workload import API_KEY, INSTRUCTIONS, MAX_TURNS, MODEL, TOOLS


@asynccontextmanager
async def agent(url: str):
    model = ChatOpenAI(model=MODEL, base_url=url, api_key=API_KEY)
    made = create_agent(model, TOOLS, system_prompt=INSTRUCTIONS)

    async def ask(question: str) -> str:
        asked = {"messages": [{"role": "user", "content": question}]}
        state = await made.ainvoke(asked, {"recursion_limit": 2 * MAX_TURNS})
        return state["messages"][-1].content

    yield ask
