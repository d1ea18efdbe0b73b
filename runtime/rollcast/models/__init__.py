"""The torch side: networks, their optimizer, devices, and export to ONNX. Nothing here knows which algorithm runs."""
