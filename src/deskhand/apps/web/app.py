"""Puts the routes together, behind the guard."""

import asyncio
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp

from deskhand import __version__
from deskhand.apps.web import shapes
from deskhand.apps.web.conversations import Conversations
from deskhand.apps.web.guard import Access, Guard
from deskhand.apps.web.refusals import ERRORS, answer_error
from deskhand.apps.web.routes import about, conversations, downloads, openai, page, runs, uploads

_DOWNLOADS_AT_ONCE = 2  # each holds a whole table in memory, so the others wait
_JSON = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is refused.", "content": _JSON},
    "5XX": {"description": "The model or the server failed.", "content": _JSON},
}


def build_app(held: Conversations, access: Access) -> ASGIApp:
    limits = held.shared.limits
    app = FastAPI(
        title="Deskhand",
        version=__version__,
        docs_url=None,  # these pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(ERRORS, answer_error),
        # Its records would hold searches and file names. Runs are traced by the `otel` setting.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.conversations = held
    app.state.uploading = asyncio.Semaphore(limits.uploads_at_once)
    app.state.downloading = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
    app.include_router(page.router, responses={403: {"model": shapes.Failure}})
    # The guard checks the token. This only puts it in the OpenAPI document.
    private = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_FAILURES)
    for group in (about, conversations, runs, uploads, downloads, openai):
        private.include_router(group.router)
    app.include_router(private)
    return Guard(app, access, limits)
