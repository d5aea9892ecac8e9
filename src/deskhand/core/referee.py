"""Decides, turn by turn, whether a run goes on, and what to tell the model."""

import json
import re
from collections import Counter

from deskhand.core.language import is_chinese
from deskhand.core.messages import AssistantMessage, ToolRound
from deskhand.core.results import Step, StopReason

_FAILURES_BEFORE_STOP = 3
_QUOTED_CHARS = 1000
_FIGURE = re.compile(r"(?<![A-Za-z\d.])\d+(?:\.\d+)?(?![.)、] |\d)")
_CODE = re.compile(r"```|\bSELECT\b")

_ANSWER_NOW = (
    "No more tools can be used. Answer the question now from the results so far, "
    "and say what you could not find out."
)
_USE_A_TOOL = "Do not answer from memory or work it out yourself. Call a tool now."
_EMPTY = "Your reply was empty. Call a tool or answer the question."
_REPEATED = (
    "You have repeated a call that already failed. Do not send it again: "
    "change the arguments, use another tool, or say what went wrong."
)


class Referee:
    def __init__(self, question: str, *, doubts_memory: bool) -> None:
        """With `doubts_memory`, a first reply that has figures but no call is asked for again."""
        self._doubts_memory = doubts_memory
        self.note = ""
        #: Once this is set, the next reply is the last.
        self.stop_reason: StopReason | None = None
        self._question = question
        self._failures: Counter[str] = Counter()
        self._was_empty = False
        self._last_success: Step | None = None

    def stop(self, reason: StopReason | None) -> None:
        if reason and not self.stop_reason:
            self.stop_reason, self.note = reason, _ANSWER_NOW

    def saw(self, round_: ToolRound) -> None:
        self.note, self._was_empty, self._doubts_memory = "", False, False
        failed = set()
        for call, step in zip(round_.reply.calls, round_.steps, strict=True):
            key = json.dumps([call.name, call.arguments, call.problem], sort_keys=True)
            if step.ok:
                self._last_success = step
                del self._failures[key]
            else:
                failed.add(key)
        self._failures.update(failed)
        repeats = max((self._failures[key] for key in failed), default=0)
        if repeats >= _FAILURES_BEFORE_STOP:
            self.stop("repeated_failure")
        elif repeats > 1:
            self.note = _REPEATED

    def ending(self, reply: AssistantMessage) -> tuple[str, StopReason] | None:
        """The answer and the stop reason, if this reply ends the run."""
        if reply.text and not reply.calls:
            if self._doubts_memory and not self.stop_reason and self._is_from_memory(reply.text):
                self.note, self._doubts_memory = _USE_A_TOOL, False
                return None
            return reply.text, self.stop_reason or ("cut_off" if reply.cut_off else "answered")
        if self.stop_reason:
            return self._no_answer(), self.stop_reason
        if reply.calls:
            return None
        if self._was_empty:
            return self._no_answer(), "cut_off" if reply.cut_off else "empty_reply"
        self.note, self._was_empty = _EMPTY, True
        return None

    def _is_from_memory(self, answer: str) -> bool:
        figures = set(_FIGURE.findall(answer)) - set(_FIGURE.findall(self._question))
        return bool(figures or _CODE.search(answer))

    def _no_answer(self) -> str:
        apology, lead = (
            ("我没能得出答案。", "最后得到的结果是：")
            if is_chinese(self._question)
            else ("I couldn't reach an answer.", " The last result was:")
        )
        if self._last_success is None:
            return apology
        text = self._last_success.text
        return f"{apology}{lead}\n{text[:_QUOTED_CHARS]}{'…' if text[_QUOTED_CHARS:] else ''}"
