"""The `chart` tool."""

from deskhand.tools.chart.tool import Chart

__all__ = ["Chart"]
