"""A run's metrics: served to Prometheus, written to `metrics.jsonl` and for TensorBoard, and plotted."""
