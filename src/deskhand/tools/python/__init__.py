"""`python_executor`: runs a model's code in a sandbox."""

from deskhand.tools.python.tool import Python

__all__ = ["Python"]
