"""Checks Python, the libraries and the keys in `.env`."""

import os
import platform
import re
from collections.abc import Iterator
from importlib import metadata

from deskhand import __version__
from deskhand.apps.checkup.findings import Finding
from deskhand.core import secrets
from deskhand.core.keys import dotenv_keys
from deskhand.models import registry
from deskhand.tools.python.backends import e2b
from deskhand.tools.search.providers import PROVIDERS
from deskhand.tools.weather.choice import KEY_VARIABLES


def check_versions() -> Iterator[Finding]:
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    yield Finding("version", "ok", f"Deskhand {__version__}, {python}")
    # A requirement with a marker belongs to an extra or to another platform.
    needed = [
        re.split(r"[^\w.-]", r)[0] for r in metadata.requires("deskhand") or () if ";" not in r
    ]
    if missing := [name for name in needed if not any(metadata.distributions(name=name))]:
        detail = f"Missing: {', '.join(missing)}. Install Deskhand again, with its dependencies."
        yield Finding("libraries", "fault", detail)
    else:
        yield Finding("libraries", "ok", f"All {len(needed)} are installed.")


def check_dotenv() -> Iterator[Finding]:
    users = {variable: f"--model {name}" for name, variable in registry.key_variables().items()}
    users[e2b.KEY_VARIABLE] = 'the setting sandbox = "e2b"'
    users |= {kind.key_variable: f'the setting search = "{n}"' for n, kind in PROVIDERS.items()}
    users |= {variable: f'the setting weather = "{n}"' for n, variable in KEY_VARIABLES.items()}
    for variable, key in dotenv_keys().items():
        secrets.remember(key)
        if os.environ.get(variable, "").strip() not in ("", key):
            detail = f"{variable} differs in the environment, which wins. Unset it to use this one."
            yield Finding(".env", "warning", detail)
        elif variable in users:
            yield Finding(".env", "ok", f"Found {variable}; {users[variable]} uses it.")
        else:
            yield Finding(".env", "ok", f"Found {variable}.")
