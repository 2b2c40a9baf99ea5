"""Stops the libraries that acd depends on from reporting to their makers."""

import os
import sys

# Each library reads one of these environment variables when it is imported. Child processes inherit them.
_OPT_OUTS = (
    # onnxruntime would keep a device id and a queue of events in the user's cache folder, and upload them.
    "ORT_DISABLE_TELEMETRY",
    # huggingface_hub and transformers would describe the machine and the session in each request.
    "HF_HUB_DISABLE_TELEMETRY",
    # transformers would post a model's name to a service that converts its weights.
    "DISABLE_SAFETENSORS_CONVERSION",
)


def disable() -> None:
    """Opt out of telemetry for this process and its children, without importing any of the libraries."""
    os.environ.update(dict.fromkeys(_OPT_OUTS, "1"))
    # A library that was imported before acd has read its variable already, so it is told directly.
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True
