"""One file that holds a database and its home's bundles."""
