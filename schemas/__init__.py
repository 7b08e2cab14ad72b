"""Value types, tables, migrations and published views."""
