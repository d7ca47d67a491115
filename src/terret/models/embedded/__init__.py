"""Open weights, run inside this process on the CPU."""

import os

from terret.models.embedded.model import open_embedded

__all__ = ["open_embedded"]

# Both libraries report usage unless these are set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
