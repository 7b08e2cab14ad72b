"""Prefect flows: order and retries, and no domain logic."""

from ..config.telemetry import disable_telemetry

disable_telemetry()
