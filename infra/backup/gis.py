"""QGIS's styles and the read-only role's rights, which a dump cannot carry to another database.

Both depend on the database's name, and an outside database may have styles of its own already.
"""

import json
import logging
from typing import Any

import sqlalchemy as sa

from ...schemas.gis import reader_role
from ...schemas.layers import PUBLISHED

log = logging.getLogger(__name__)

STYLE_TABLE = "public.layer_styles"
_RIGHTS = sa.text(
    """SELECT format('%s ON %s', privilege_type, name) FROM (
        SELECT 'SCHEMA ' || quote_ident(nspname), nspacl FROM pg_namespace
        UNION ALL SELECT format('%s.%I', relnamespace::regnamespace, relname), relacl FROM pg_class
        WHERE oid IS DISTINCT FROM to_regclass(:styles)
    ) objects (name, acl), aclexplode(acl) WHERE pg_get_userbyid(grantee) = :role"""
)


def has_rights(connection: sa.Connection, table: str, *rights: str) -> bool:
    """Return whether a table exists and the user holds all these rights on it."""
    held = (sa.func.has_table_privilege(sa.func.to_regclass(table), right) for right in rights)
    return all(connection.execute(sa.select(*held)).one())


def read_styles(connection: sa.Connection, only_published: bool) -> list[dict[str, Any]]:
    """Read the saved QGIS styles, of every table or only of Soffit's layers."""
    if not has_rights(connection, STYLE_TABLE, "SELECT"):
        return []
    styles = connection.scalars(sa.text(f"SELECT to_json(s) FROM {STYLE_TABLE} s ORDER BY id"))
    return [each for each in styles if each["f_table_schema"] == PUBLISHED or not only_published]


def read_reader_rights(connection: sa.Connection) -> list[str]:
    """List the read-only role's rights, each as the middle of a GRANT statement."""
    values = {"styles": STYLE_TABLE, "role": reader_role(connection)}
    return list(connection.scalars(_RIGHTS, values))


def styles_script(connection: sa.Connection, styles: list[dict[str, Any]]) -> bytes:
    """Return SQL that stores the styles in place of Soffit's defaults and of their namesakes."""
    if not styles:
        return b""
    if not has_rights(connection, STYLE_TABLE, "SELECT", "INSERT", "DELETE"):
        log.warning("QGIS styles are left out: this user may not write to %s", STYLE_TABLE)
        return b""
    columns = connection.execute(sa.text(f"SELECT * FROM {STYLE_TABLE} LIMIT 0")).keys()
    saved = styles[0].keys() - {"id", "f_table_catalog"}
    names = ", ".join(f'"{name}"' for name in columns if name in saved)
    source = f"json_populate_recordset(NULL::{STYLE_TABLE}, %(styles)s) n"
    cursor: Any = connection.connection.cursor()
    return cursor.mogrify(
        f"""DELETE FROM {STYLE_TABLE} s USING {source} WHERE s.stylename IN ('soffit', n.stylename)
            AND (s.f_table_schema, s.f_table_name) = (n.f_table_schema, n.f_table_name);
        INSERT INTO {STYLE_TABLE} (f_table_catalog, {names})
            SELECT current_database(), {names} FROM {source};\n""",
        {"styles": json.dumps(styles)},
    )


def rights_script(connection: sa.Connection, rights: list[str]) -> bytes:
    """Return SQL that grants the rights to the read-only role, if the database has that role."""
    role = sa.func.to_regrole(sa.func.quote_ident(reader_role(connection)))
    quoted = connection.scalar(sa.select(sa.cast(role, sa.Text)))
    return "".join(f"GRANT {right} TO {quoted};\n" for right in rights if quoted).encode()
