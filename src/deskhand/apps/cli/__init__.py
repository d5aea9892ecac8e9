"""The `deskhand` command.

`--help` imports every module in `commands`, so those import the library inside their functions.
"""

from deskhand.apps.cli.app import main

__all__ = ["main"]
