"""The same calls give the numbers of R's survey package, version 4.5."""

import json
from pathlib import Path

import numpy as np
import pytest

from reference.r_cases import CASES

EXPECTED = json.loads((Path(__file__).parents[1] / "reference" / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_r(name):
    (_, design), (_, call, columns) = CASES[name]
    found = call(design()).select(columns).to_numpy().ravel("F")
    np.testing.assert_allclose(found, EXPECTED[name], rtol=1e-6, atol=1e-9, equal_nan=False)
