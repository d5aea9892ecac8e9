"""Tools to and from LangChain. Nothing of LangChain is imported until one is converted."""

from deskhand.integrations.langchain.borrowed import from_langchain, is_langchain_tool
from deskhand.integrations.langchain.lending import to_langchain

__all__ = ["from_langchain", "is_langchain_tool", "to_langchain"]
