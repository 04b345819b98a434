import numpy as np
import pytest

from surveyframe.numerics.sorting import sort_within


@pytest.mark.parametrize("size", [1, 7, 50_000])
def test_packed_sorting_is_lexsort(size):
    rng = np.random.default_rng(size)
    # Neighbours that differ only in their last bits, ties, both zeros and both extremes.
    values = np.concatenate(
        [1 + rng.integers(0, 500, 3000) * 2.0**-52, rng.normal(size=3000), [0.0, -0.0, 1e300, -1e300]]
    )
    codes = rng.integers(0, size, len(values))
    order, expected = sort_within(codes, size, values), np.lexsort((values, codes))
    assert sorted(order) == list(range(len(values)))
    np.testing.assert_array_equal(np.array([codes, values])[:, order], np.array([codes, values])[:, expected])
