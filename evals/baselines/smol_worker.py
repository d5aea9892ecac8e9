"""Answers one question with a ToolCallingAgent. Its job and its calls go by lines of JSON."""

import json
import sys
import threading

from smolagents import AgentError, LogLevel, OpenAIModel, Tool, ToolCallingAgent

line_in_use = threading.Lock()  # parallel calls come from threads
parent, sys.stdout = sys.stdout, sys.stderr


def send(**message):
    parent.write(json.dumps(message) + "\n")
    parent.flush()


class Remote(Tool):
    output_type = "string"
    skip_forward_signature_validation = True

    def __init__(self, name, description, argument, meaning):
        self.name, self.description = name, description
        self.inputs = {argument: {"type": "string", "description": meaning}}
        super().__init__()

    def forward(self, *positional, **named):
        with line_in_use:
            send(tool=self.name, arguments=dict(zip(self.inputs, positional, strict=False)) | named)
            return json.loads(sys.stdin.readline())


def main():
    job = json.loads(sys.stdin.readline())
    agent = ToolCallingAgent(
        [Remote(name, *described) for name, described in job["tools"].items()],
        # Some chat templates take a message only as one string.
        OpenAIModel(**job["model"], flatten_messages_as_text=True),
        instructions=job["instructions"],
        max_steps=job["max_steps"],
        verbosity_level=LogLevel.OFF,
    )
    try:
        answer = agent.run(job["question"])
    except AgentError as error:
        return send(error=str(error))
    used = [step.token_usage for step in agent.memory.steps if getattr(step, "token_usage", None)]
    usage = {
        "input_tokens": sum(each.input_tokens for each in used),
        "output_tokens": sum(each.output_tokens for each in used),
        "requests": len(used),
    }
    return send(answer=str(answer), usage=usage)


if __name__ == "__main__":
    main()
