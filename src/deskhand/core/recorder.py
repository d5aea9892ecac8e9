"""Keeps a run's messages in its conversation, and in the store if there is one."""

from typing import Protocol

from deskhand.core.conversation import Conversation
from deskhand.core.errors import StoreError
from deskhand.core.events import Notice
from deskhand.core.messages import Message, UserMessage
from deskhand.core.secrets import one_line
from deskhand.core.threads import in_thread


class Store(Protocol):
    def save(self, conversation: Conversation) -> None:
        """Make all that the conversation now holds durable, or raise StoreError.

        It is called after every change, from any thread, and calls may overlap. It may block.
        """


class Recorder:
    def __init__(self, conversation: Conversation, asked: UserMessage, store: Store | None) -> None:
        self._conversation, self._store = conversation, store
        self._unrecorded: UserMessage | None = asked
        self._place = -1
        self._has_failed = False

    def add(self, message: Message) -> None:
        # A question is kept only with its first reply, so a failed request leaves no trace.
        if self._unrecorded:
            self._conversation.add(self._unrecorded)
            self._unrecorded = None
        self._place = self._conversation.add(message)

    def replace_last(self, message: Message) -> None:
        self._conversation.replace(self._place, message)

    async def save(self) -> list[Notice]:
        """A store that fails costs no answer. The user hears of it once, and it is tried again."""
        if (store := self._store) is None:
            return []
        try:
            await in_thread(lambda: store.save(self._conversation))
        except Exception as error:
            cause = str(error) if isinstance(error, StoreError) else one_line(repr(error))
            is_new, self._has_failed = not self._has_failed, True
            return [Notice(f"This conversation isn't being saved. {cause}")] if is_new else []
        return []
