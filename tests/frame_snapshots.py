"""A syrupy extension that stores a frame's schema and every row, and compares numbers with a tolerance."""

import json
import math
from pathlib import Path

from syrupy.extensions.amber import AmberSnapshotExtension


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return float(f"{value:.8g}") if isinstance(value, float) else value


def _close(left, right):
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-9)
    if isinstance(left, dict) and isinstance(right, dict):
        return _close(list(left.items()), list(right.items()))
    if isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        return len(left) == len(right) and all(map(_close, left, right))
    return left == right


class FrameExtension(AmberSnapshotExtension):
    @classmethod
    def dirname(cls, *, test_location):
        return str(Path(__file__).parents[1] / "snapshots")

    def serialize(self, data, **_):
        schema = {name: str(dtype) for name, dtype in data.schema.items()}
        rows = ([_rounded(value) for value in row] for row in data.rows())
        return "\n".join(json.dumps(line, default=str) for line in (schema, *rows))

    def matches(self, *, serialized_data, snapshot_data):
        return _close(*([json.loads(line) for line in text.splitlines()] for text in (serialized_data, snapshot_data)))
