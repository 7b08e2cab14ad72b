"""Switches that keep libraries from calling home. They are read at import, so set them first."""

import os

_SWITCHES = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",  # Or merely importing it sends an event.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PROJ_NETWORK": "OFF",
}


def disable_telemetry() -> None:
    """Turn off telemetry and cloud-metadata look-ups for this process and its children."""
    os.environ.update(_SWITCHES)
    # A site that runs on an EC2 instance role opts in by setting this to false.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
