import numpy as np
import pytest

from surveyframe.numerics.groups import cross


@pytest.mark.parametrize("nested", [True, False])
def test_pairs_are_numbered_in_order(nested):
    rng = np.random.default_rng(0)
    inner = rng.integers(0, 3000, 2000)
    outer = rng.integers(0, 300, 3000)[inner] if nested else rng.integers(0, 300, 2000)
    pairs, places = np.unique([outer, inner], axis=1, return_inverse=True)
    for found, expected in zip(cross(outer, 300, inner, 3000), (places.ravel(), *pairs), strict=True):
        np.testing.assert_array_equal(found, expected)
