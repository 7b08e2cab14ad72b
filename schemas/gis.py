"""What a GIS needs beside the views: comments, a read-only role and default styles."""

import tomllib
from contextlib import suppress
from importlib.resources import files

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from .layers import PUBLISHED
from .styles import QML_HEADER, STYLES

COMMENTS = tomllib.loads(files(__package__ or "").joinpath("comments.toml").read_text("utf-8"))
_STYLE_TABLE = """CREATE TABLE IF NOT EXISTS public.layer_styles (
    id serial PRIMARY KEY, f_table_catalog varchar, f_table_schema varchar, f_table_name varchar,
    f_geometry_column varchar, stylename text, styleqml xml, stylesld xml, useasdefault boolean,
    description text, owner varchar(63) DEFAULT current_user, ui xml,
    update_time timestamp DEFAULT current_timestamp, type varchar)"""
_ADD_STYLE = """INSERT INTO public.layer_styles (f_table_catalog, f_table_schema, f_table_name,
        f_geometry_column, stylename, styleqml, useasdefault, description, type)
    SELECT current_database(), :schema, :layer, 'geom', 'soffit', CAST(:qml AS text)::xml, true,
        'By condition state', :kind
    WHERE NOT EXISTS (
        SELECT FROM public.layer_styles WHERE (f_table_schema, f_table_name) = (:schema, :layer))"""

_RENEW_STYLE = """UPDATE public.layer_styles SET styleqml = CAST(:qml AS text)::xml
    WHERE (f_table_schema, f_table_name, stylename) = (:schema, :layer, 'soffit')
        AND starts_with(styleqml::text, :header)"""


def reader_role(connection: sa.Connection) -> str:
    """Return the read-only role's name. Roles belong to the server, so each database has one."""
    return f"{connection.execute(sa.select(sa.func.current_database())).scalar_one()[:56]}_reader"


def prepare_for_gis(connection: sa.Connection) -> None:
    """Comment the layers, let the read-only role read them, and add QGIS styles."""
    _comment(connection)
    role = connection.dialect.identifier_preparer.quote(name := reader_role(connection))
    role = role.replace(":", r"\:")
    exists = connection.scalar(sa.text("SELECT true FROM pg_roles WHERE rolname = :n"), {"n": name})
    # An outside database may allow neither of these. The layers work without them.
    with suppress(DBAPIError), connection.begin_nested():
        if not exists:
            connection.execute(sa.text(f"CREATE ROLE {role}"))
        connection.execute(sa.text(f"GRANT USAGE ON SCHEMA {PUBLISHED} TO {role}"))
        connection.execute(sa.text(f"GRANT SELECT ON ALL TABLES IN SCHEMA {PUBLISHED} TO {role}"))
    with suppress(DBAPIError), connection.begin_nested():
        connection.execute(sa.text(_STYLE_TABLE))
        for layer, (kind, qml) in STYLES.items():  # A user's own style is left alone.
            values = {"schema": PUBLISHED, "layer": layer, "qml": qml, "kind": kind}
            connection.execute(sa.text(_RENEW_STYLE), values | {"header": QML_HEADER})
            connection.execute(sa.text(_ADD_STYLE), values)
        with suppress(DBAPIError), connection.begin_nested():
            connection.execute(sa.text(f"GRANT SELECT ON public.layer_styles TO {role}"))


def _comment(connection: sa.Connection) -> None:
    listed = sa.text(
        "SELECT table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = :schema AND table_name = ANY(:layers)"
    )
    layers, statements = COMMENTS["layers"], []
    for layer, column in connection.execute(listed, {"schema": PUBLISHED, "layers": list(layers)}):
        text = COMMENTS.get(layer, {}).get(column) or COMMENTS["columns"][column]
        statements.append((f"COMMENT ON COLUMN {PUBLISHED}.{layer}.{column} IS %s", text))
    statements += [(f"COMMENT ON VIEW {PUBLISHED}.{name} IS %s", t) for name, t in layers.items()]
    sql, texts = zip(*statements, strict=True)
    connection.exec_driver_sql(";".join(sql), texts)
