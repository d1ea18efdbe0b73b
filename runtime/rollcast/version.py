"""The release of this package. pyproject.toml and the chart's Chart.yaml give the same number."""

__version__ = "0.2.0"
