"""The former home of `sources.frames`."""

from surveyframe.sources.frames import as_frame, as_mapping, collected, schema_frame

__all__ = ["as_frame", "as_mapping", "collected", "schema_frame"]
