"""Writers in processes of their own. It runs as a program, since forking needs a single thread."""

import asyncio
import itertools
import os
import random
import signal
import sys
import time
import traceback

from deskhand import Agent, Conversation, RunContext, SQLiteStore, ToolResult
from deskhand.events import StepFinished, StepStarted
from deskhand.testing import ScriptedModel, call


async def work(word: str, run: RunContext):
    await asyncio.sleep(0.002)
    file = run.workspace.new_folder() / "made.txt"
    file.write_text(word)
    return ToolResult(text=word * 200, files=[file])


async def question(store, conversation, word, tell=lambda line: None):
    calls = [call("work", word=word + letter) for letter in "abc"]
    with Agent(ScriptedModel(calls[:2], calls[2], "Done."), [work], store=store) as agent:
        async for event in agent.stream(word, conversation=conversation):
            if isinstance(event, StepStarted | StepFinished):
                step = getattr(event, "step", event)
                tell(f"{type(event).__name__} {step.id} {step.arguments['word']}")


def fork(job, *arguments):
    if child := os.fork():
        return child
    try:
        job(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def until_killed(id, pipe):
    store = SQLiteStore()
    conversation = store.load(id) if id in {s.id for s in store.find()} else Conversation(id)
    os.write(pipe, b"\n")
    for number in itertools.count():
        word = f"w{os.getpid()}x{number}"
        asyncio.run(
            question(store, conversation, word, lambda t: os.write(pipe, f"{t}\n".encode()))
        )


def kills():
    chance, told = random.Random(6), {}
    for kill in range(100):
        id, (source, pipe) = f"c{kill // 10}", os.pipe()
        child = fork(until_killed, id, pipe)
        os.close(pipe)
        with os.fdopen(source) as lines:
            # Counting events first spreads the kills over a run, however slow the disk is.
            early = [lines.readline() for _ in range(chance.randint(1, 8))]
            time.sleep(chance.uniform(0, 0.02))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            events = told.setdefault(id, [])
            events += filter(None, map(str.split, [*early, *lines]))
        store = SQLiteStore()
        store.check()
        steps = store.load(id).steps if events else {}
        for kind, step_id, word in events:
            step = steps[step_id]
            assert step.arguments == {"word": word}
            if kind == "StepFinished" or not step.is_interrupted:
                assert step.text == word * 200
                assert step.result.files[0].read_text() == word
        started = [word for kind, _, word in events if kind == "StepStarted"]
        assert len(started) == len(set(started))
    assert len(store.find()) == 10


def writer(name, shared, ready, start):
    store = SQLiteStore()
    conversation = store.load(shared) if shared else Conversation()
    os.write(ready, b".")
    os.read(start, 1)
    for number in range(5):
        asyncio.run(question(store, conversation, f"{name}{number}"))
        assert store.is_saved(conversation)


def writers():
    (waiting, ready), (start, go), children = os.pipe(), os.pipe(), []
    for name, shared in zip("pqrstu", ["shared"] * 2 + [None] * 4, strict=True):
        children.append(fork(writer, name, shared, ready, start))
        os.read(waiting, 1)
    os.write(go, b"." * len(children))
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)


if __name__ == "__main__":
    asyncio.run(question(None, Conversation(), "imports"))
    {"kills": kills, "writers": writers}[sys.argv[1]]()
