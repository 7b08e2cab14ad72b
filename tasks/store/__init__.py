"""Reads and writes the database. No other package of tasks holds any SQL."""
