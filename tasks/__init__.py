"""The steps of the pipeline, as plain functions that run without Prefect."""

from ..config.telemetry import disable_telemetry

disable_telemetry()
