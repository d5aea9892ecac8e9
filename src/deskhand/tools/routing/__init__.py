"""Offers a question the few tools that matter to it, out of many."""

from deskhand.tools.routing.router import Router

__all__ = ["Router"]
