"""Pictures of what was found, kept in the database so that they outlast the source."""
