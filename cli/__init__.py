"""The `soffit` command. Each subcommand is a function whose signature and docstring are its help.

All of these modules load at every start. They import the pipeline, and anything else that is slow
to load, inside their functions, so that help is instant and a command loads only what it uses.
"""
