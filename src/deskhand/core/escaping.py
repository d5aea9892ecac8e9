"""Keeps names and values from a database on their own line."""


def printable(text: str) -> str:
    """Spell out line breaks, control codes and invisible characters as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
