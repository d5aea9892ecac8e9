"""What could change an answer, in a form that is the same on every machine."""

from deskhand.core.settings import Settings


def of_settings(settings: Settings) -> dict[str, object]:
    """What the command knows of the set-up, and the agent doesn't."""
    raise NotImplementedError
