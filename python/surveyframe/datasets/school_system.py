"""A simulated school system, with strata and clusters."""

import numpy as np
import polars as pl

from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Ints

_SCHOOLS = 6000
_DISTRICTS_BY_REGION = {"central": 90, "east": 75, "north": 45, "south": 60, "west": 30}
_SMALLEST_DISTRICT = 4
_KIND = pl.Enum(["elementary", "middle", "high"])


@public
def schools() -> pl.DataFrame:
    """A simulated population of 6,000 schools in 300 districts and 5 regions. It describes no real school.

    Every call gives the same rows, and no value is missing.

    Returns:
        `school` (an id), `district` (a cluster of 4 or more schools, within one region), `region` (a stratum),
        `kind` (elementary, middle or high), `enrollment` (pupils; skewed), `meals` (percent of pupils with
        subsidised meals), `score_before` and `score` (test scores in two years) and `award` (Boolean).

    See Also:
        `draw`, `simulate`

    Examples:
        >>> from surveyframe import datasets
        >>> schools = datasets.schools()
        >>> schools.height, schools["district"].n_unique(), schools["region"].n_unique()
        (6000, 300, 5)
    """
    rng = np.random.RandomState(6000)  # numpy freezes this generator's stream, but not that of default_rng
    region_of = np.repeat(np.arange(len(_DISTRICTS_BY_REGION)), list(_DISTRICTS_BY_REGION.values()))
    district = _districts(rng, len(region_of))
    region = region_of[district]

    def noise(between_districts: float, within: float) -> np.ndarray:
        return rng.normal(0, between_districts, len(region_of))[district] + rng.normal(0, within, _SCHOOLS)

    kind = np.searchsorted([0.66, 0.85], rng.random_sample(_SCHOOLS))
    enrollment = np.array([380, 700, 1100])[kind] * np.exp(noise(0.25, 0.45))
    meals = 100 / (1 + np.exp(np.array([-0.3, 0.2, 0.6, -0.5, 0.4])[region] + 0.2 * kind + noise(0.8, 0.9)))
    score_before = 480 + 380 * np.exp(-meals / 50) - 18 * kind + noise(22, 36)
    gain = 24 - 8 * kind - 0.06 * (score_before - 620) + noise(8, 19)
    return pl.DataFrame(
        {
            "school": np.arange(1, _SCHOOLS + 1, dtype=np.int64),
            "district": district.astype(np.int64) + 1,
            "region": pl.Series(list(_DISTRICTS_BY_REGION)).gather(region),
            "kind": _KIND.categories.cast(_KIND).gather(kind),
            "enrollment": np.rint(enrollment).astype(np.int64),
            "meals": np.rint(meals).astype(np.int64),
            "score_before": np.rint(score_before).astype(np.int64),
            "score": np.rint(score_before + gain).astype(np.int64),
            "award": gain + rng.normal(0, 14, _SCHOOLS) > 24,
        }
    )


def _districts(rng: "np.random.RandomState", count: int) -> Ints:
    """Each school's district. Their sizes are skewed, as real ones are."""
    shares = np.cumsum(rng.lognormal(0, 0.6, count))
    others = np.searchsorted(shares, shares[-1] * rng.random_sample(_SCHOOLS - count * _SMALLEST_DISTRICT))
    return np.sort(np.concatenate([np.repeat(np.arange(count), _SMALLEST_DISTRICT), others]))
