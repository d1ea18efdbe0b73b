"""What a run tells of itself: Prometheus metrics, and the log of figures."""
