"""OpenTelemetry spans. Nothing of OpenTelemetry is imported until tracing is turned on."""

from deskhand.integrations.otel.export import export_traces
from deskhand.integrations.otel.tracing import Tracing

__all__ = ["Tracing", "export_traces"]
