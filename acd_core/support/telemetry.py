"""Stops the libraries that acd depends on from reporting to their makers."""

import os
import sys

# Each library reads its variable as it loads, and child processes inherit them all.
_OPT_OUTS = (
    # onnxruntime would keep a device id and a queue of events in the user's cache folder, and upload them.
    "ORT_DISABLE_TELEMETRY",
    # huggingface_hub and transformers would describe the machine and the session in each request.
    "HF_HUB_DISABLE_TELEMETRY",
    # transformers would post a model's name to a service that converts its weights.
    "DISABLE_SAFETENSORS_CONVERSION",
)


def disable() -> None:
    """Opt out for this process and its children. This imports nothing, so it costs no time."""
    os.environ.update(dict.fromkeys(_OPT_OUTS, "1"))
    # A program that imported one of these before acd has made it read its variable already.
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True
