from contextlib import ExitStack

import pytest

from deskhand.testing import ScriptedModel
from tests.apps.web.support import serving


@pytest.fixture
def serve():
    """`serve(*replies, own_tools=[...], **settings)` starts a server, and gives its `Site`."""
    with ExitStack() as running:

        def start(*replies, model=None, own_tools=(), **options):
            model = model or ScriptedModel(*replies)
            site = running.enter_context(serving(model, *own_tools, **options))
            site.model = model
            return site

        yield start
