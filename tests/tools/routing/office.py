"""Thirty tools, one for each job."""

from deskhand import Tool

JOBS = {
    "book_flight": "Reserve a seat on a plane.",
    "cancel_subscription": "End a recurring plan.",
    "send_invoice": "Bill a customer.",
    "translate_text": "Put a passage into another language.",
    "track_parcel": "查询快递包裹的物流进度。",
    "stock_price": "Quote a share.",
    **{f"gadget_{n}": f"Operate machine number {n}." for n in range(24)},
}


def tool_of(name, description, **traits):
    def serve(subject: str = "") -> str:
        return f"{name} did it"

    return Tool.from_function(serve, name, description, **traits)


def office():
    return [tool_of(*job) for job in JOBS.items()]


def names(prompt):
    return [offer.tool.name for offer in prompt.offers]


async def notices(agent, question):
    return [event.message async for event in agent.stream(question) if event.kind == "notice"]
