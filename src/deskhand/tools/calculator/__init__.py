"""The `calculator` tool."""

from deskhand.tools.calculator.tool import Calculator

__all__ = ["Calculator"]
