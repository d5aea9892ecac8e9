"""`python -m deskhand`."""

import sys

from deskhand.apps.cli import main

if __name__ == "__main__":
    sys.exit(main())
