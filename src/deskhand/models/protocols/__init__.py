"""How a tool call is asked for and read back. Each protocol turns a prompt into one reply."""

from collections.abc import Awaitable, Callable

from deskhand.core.messages import AssistantMessage
from deskhand.core.model import Prompt
from deskhand.core.settings import ProtocolName
from deskhand.models.endpoint import Endpoint
from deskhand.models.protocols import guided, native, text
from deskhand.models.protocols.prompts import Complete

PROTOCOLS: dict[
    ProtocolName, Callable[[Prompt, Endpoint, Complete], Awaitable[AssistantMessage]]
] = {"native": native.reply, "text": text.reply, "guided": guided.reply}
