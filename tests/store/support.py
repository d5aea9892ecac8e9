import sqlite3
from contextlib import closing

from deskhand import Agent, Conversation, RunContext, ToolResult
from deskhand.core.messages import AssistantMessage, UserMessage
from deskhand.testing import ScriptedModel


def draw(run: RunContext, content: str = "picture"):
    file = run.workspace.new_folder() / "chart.png"
    file.write_text(content)
    return ToolResult(text="Drawn.", files=[file])


def numbers():
    return [{"n": n} for n in range(500)]


def ask(store, question, *replies, conversation=None, tools=(draw, numbers)):
    conversation = conversation or Conversation()
    with Agent(ScriptedModel(*replies), tools, store=store) as agent:
        agent.run(question, conversation=conversation)
    return conversation


def said(store, question, answer="Yes.", conversation=None):
    conversation = conversation or Conversation()
    conversation.add(UserMessage(question))
    conversation.add(AssistantMessage(answer))
    store.save(conversation)
    return conversation


def all_bytes(folder):
    return b"".join(bytes(p) + (p.read_bytes() if p.is_file() else b"") for p in folder.rglob("*"))


def execute(store, script):
    with closing(sqlite3.connect(store.path)) as connection:
        connection.executescript(script)
