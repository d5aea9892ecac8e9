"""What this server is, and what it can read."""

from fastapi import APIRouter

from deskhand import __version__
from deskhand.apps.cli.inert import inert
from deskhand.apps.web import shapes
from deskhand.apps.web.held import Shared
from deskhand.apps.web.reading import table_shape
from deskhand.apps.web.routes.needs import All
from deskhand.apps.web.suggestions import suggest
from deskhand.core.threads import in_thread
from deskhand.tools.database.engines.files import READERS

router = APIRouter(tags=["server"])


@router.get("/api/info")
async def get_info(conversations: All) -> shapes.Info:
    """The model, the sources with their tables, questions to try, and the limits."""
    return await in_thread(lambda: _info(conversations.shared))


def _info(shared: Shared) -> shapes.Info:
    agents = shared.agents
    tables = {source: source.tables() for source in agents.sources}
    every_table = [table for found in tables.values() for table in found]
    return shapes.Info(
        version=__version__,
        model=inert(agents.base.model.name),
        tools=[tool.name for tool in agents.base.tools],
        sources=[
            shapes.Source(
                name=inert(source.name),
                engine=source.dialect.title,
                tables=[*map(table_shape, found)],
            )
            for source, found in tables.items()
        ],
        caveats=[*map(inert, agents.database.caveats())] if agents.database else [],
        suggestions=suggest(every_table, can_chart=agents.offers("chart")),
        upload_suffixes=[*READERS] if agents.offers("database_query") else [],
        saves=shared.archive is not None,
        limits=shared.limits,
    )
