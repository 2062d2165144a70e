"""The science: views in, findings out. No services or database."""

import os

# Unless this is set before it is imported, ONNX Runtime sends usage reports to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
