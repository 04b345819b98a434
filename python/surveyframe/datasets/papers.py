"""The populations of the two papers that the package implements."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from surveyframe.errors import LimitError, check_choice, check_count, check_number
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats, Seed, generator

_MOST_ROWS = 100_000_000

# Adhiambo et al., equations 23-27. As printed, 26 adds 0.25 everywhere and so has no jump.
_MEAN_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda x: 1 + 2 * (x - 0.75),
    "quadratic": lambda x: 1 + 2 * (x - 0.75) ** 2,
    "exponential": lambda x: np.exp(-4 * x),
    "jump": lambda x: 1 + 2 * (x - 0.75) + 0.25 * (x > 0.65),
    "sine": lambda x: 1 + np.sin(2 * np.pi * x),
}


@public
def gambling() -> pl.DataFrame:
    """The 117 simulated households printed in Chaudhuri and Shaw (2017), section 6.

    Returns:
        `unit`, `y` (rupees spent on gambling) and `x` (members of the household).

    See Also:
        `datasets.superpopulation`, `draw`, `rr_compare`

    Examples:
        >>> from surveyframe import datasets
        >>> datasets.gambling().row(0)
        (1, 2891.31, 9)
    """
    schema = {"unit": pl.Int64, "y": pl.Float64, "x": pl.Int64}
    return pl.read_csv(Path(__file__).with_name("gambling.csv").read_bytes(), schema=schema)


@public
def superpopulation(
    model: Literal["linear", "quadratic", "exponential", "jump", "sine"], size: int, sd: float = 1, seed: Seed = None
) -> pl.DataFrame:
    """A population from one of the five models of Adhiambo, Otieno, Mageto and Alila.

    Args:
        model: The mean of y. `"linear"`: 1 + 2(x - 0.75). `"quadratic"`: 1 + 2(x - 0.75)^2. `"exponential"`:
            exp(-4x). `"jump"`: the linear mean, plus 0.25 where x > 0.65. `"sine"`: 1 + sin(2 pi x).
        size: The number of rows, up to 100 million.
        sd: The standard deviation of the normal noise.
        seed: An int or a numpy Generator. One seed gives the same x and noise under every model.

    Returns:
        `x`, uniform from 0 to 1, and `y`.

    See Also:
        `datasets.gambling`, `np_total`, `simulate`

    Examples:
        >>> from surveyframe import datasets
        >>> datasets.superpopulation("sine", 1000, sd=0.2, seed=1).shape
        (1000, 2)
    """
    check_choice("model", model, _MEAN_FUNCTIONS)
    size = check_count("size", size)
    sd = check_number("sd", sd, 0, 1e100, closed=True)
    if size > _MOST_ROWS:
        raise LimitError(f"size={size} is past the limit of {_MOST_ROWS:,} rows. Make the population in parts.")
    rng = generator(seed)
    x = rng.random(size)
    return pl.DataFrame({"x": x, "y": _MEAN_FUNCTIONS[model](x) + sd * rng.standard_normal(size)})
