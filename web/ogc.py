"""OGC API Features over the published layers, through tipg."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from sqlalchemy.exc import DBAPIError
from tipg.collections import register_collection_catalog
from tipg.database import close_db_connection, connect_to_db
from tipg.errors import DEFAULT_STATUS_CODES, add_exception_handlers
from tipg.factory import OGCFeaturesFactory
from tipg.settings import DatabaseSettings

from ..schemas.gis import reader_role
from ..schemas.layers import LAYERS, PUBLISHED


class Features:
    """The OGC API application, with a connection pool of its own."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.app = FastAPI(title="Soffit", openapi_url="/api", docs_url=None, redoc_url=None)
        self.app.include_router(OGCFeaturesFactory(title="Soffit", with_common=True).router)
        add_exception_handlers(self.app, DEFAULT_STATUS_CODES)
        self.app.middleware("http")(_as_data)

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        """Open the pool and list the layers when the server starts. Close the pool at its end."""
        url = self._engine.url.set(drivername="postgresql").difference_update_query(
            ["connect_timeout"]
        )
        pool: Any = SimpleNamespace(
            database_url=url.render_as_string(hide_password=False),
            db_min_conn_size=1,
            db_max_conn_size=4,
            db_max_queries=50_000,
            db_max_inactive_conn_lifetime=300,
        )
        session = {"statement_timeout": "60s"} | self._as_reader()
        await connect_to_db(self.app, schemas=[PUBLISHED], settings=pool, server_settings=session)
        # Extents would read every row of every layer before the first answer.
        listed = DatabaseSettings(
            schemas=[PUBLISHED],
            tables=[f"{PUBLISHED}.{name}" for name in LAYERS],
            functions=[],
            exclude_function_schemas=[PUBLISHED, "pg_temp"],
            spatial_extent=False,
            datetime_extent=False,
        )
        await register_collection_catalog(self.app, listed)
        yield
        await close_db_connection(self.app)

    def _as_reader(self) -> dict[str, str]:
        """Take the read-only role if allowed, so that no query can reach more than the layers."""
        with self._engine.connect() as connection, suppress(DBAPIError):
            role = reader_role(connection)
            connection.execute(sa.select(sa.func.set_config("role", role, True)))
            return {"role": role}
        return {}


async def _as_data(request: Request, call: Callable[[Request], Awaitable[Response]]) -> Response:
    """Answer only in JSON, since tipg's HTML pages load scripts from outside."""
    request.scope["app_root_path"] = request.scope["root_path"]  # tipg builds its links on this.
    asked = [pair for pair in request.query_params.multi_items() if pair != ("f", "html")]
    request.scope["query_string"] = urlencode(asked).encode()
    request.scope["headers"] = [
        (name, value)
        for name, value in request.scope["headers"]
        if name != b"accept" or b"html" not in value
    ]
    if request.query_params.get("f") == "csv" or "text/csv" in request.headers.get("accept", ""):
        # It would write users' text as a spreadsheet's formulas.
        return JSONResponse({"detail": "For CSV, use `soffit export`"}, 406)
    return await call(request)
