"""Alembic's entry point. `schemas.migrate` hands it an open connection."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table_schema="soffit_store")
context.run_migrations()
