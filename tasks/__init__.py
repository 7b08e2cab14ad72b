"""The steps of the pipeline, as plain functions that run without Prefect."""

from ..config.telemetry import keep_on_site

keep_on_site()
