"""The one place where a model request is tried again."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from deskhand.core.errors import ModelError
from deskhand.models.failures import PassingError

T = TypeVar("T")

ATTEMPTS = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 60


async def with_retries(attempt: Callable[[], Awaitable[T]], on_retry: Callable[[str], None]) -> T:
    def announce(state: tenacity.RetryCallState) -> None:
        on_retry(f"{_failure(state)} Trying again in {state.upcoming_sleep:.1f} s.")

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(PassingError),
        wait=_wait,
        stop=lambda state: state.attempt_number >= ATTEMPTS or state.upcoming_sleep > LONGEST_WAIT,
        before_sleep=announce,
        retry_error_callback=_give_up,
    )

    async def call() -> T:
        return await attempt()

    return await retrying(call)


def _failure(state: tenacity.RetryCallState) -> PassingError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, PassingError)
    return error


def _wait(state: tenacity.RetryCallState) -> float:
    back_off: float = FIRST_WAIT * 2 ** (state.attempt_number - 1) * random.uniform(0.75, 1.25)
    return max(_failure(state).retry_after or 0, back_off)


def _give_up(state: tenacity.RetryCallState) -> None:
    error = _failure(state)
    advice = (
        f"It asks for a wait of {state.upcoming_sleep:,.0f} s."
        if state.upcoming_sleep > LONGEST_WAIT
        else f"Gave up after {state.attempt_number} tries."
    )
    message = f"{error} {advice} Try later, or choose another --model."
    raise ModelError(message, status=error.status) from None
