"""Prefect flows: order and retries, and no domain logic."""

from ..config.privacy import keep_on_site

keep_on_site()
