"""Prefect flows: order and retries, and no domain logic."""

from ..config.telemetry import keep_on_site

keep_on_site()
