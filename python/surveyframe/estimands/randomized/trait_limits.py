"""Confidence limits for the share with a hidden trait."""

import numpy as np

from surveyframe.inference.reporting import Limits
from surveyframe.inference.results import Estimates
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.numerics.distributions import t_multiplier
from surveyframe.statistics.proportions import wilson

CONTRADICTION = "the answers contradict the device: check its settings, their coding and compliance"


def equivalent_rates(without: Floats, having: Floats) -> tuple[Floats, Floats]:
    """The yes-rates of the one two-answer device whose r has these mean variances without and with the trait.

    At the share s, r has the variance s (1 - s) + (1 - s) without + s having, whatever mixture of devices gave it. For
    two answers that is rate (1 - rate) / slope^2, which is 0 where the rate is 0 or 1.
    """
    middle = (1 + having - without) / 2
    half = np.sqrt(np.maximum(middle * middle + without, 0))
    slope = divide(1.0, 2 * half)
    return (half - middle) * slope, (half - middle + 1) * slope


def trait_limits(found: Estimates, without: Floats | float, with_trait: Floats | float, conf_level: float) -> Limits:
    """Wilson's interval for the rate of the higher answer, mapped back to the trait's share."""
    slope, error = with_trait - without, found.std_error
    rate = without + slope * found.estimate
    size = divide(rate * (1 - rate), (slope * error) ** 2)
    size = np.where((size > 0) & (rate * (1 - rate) > 1e-12), size, np.maximum(found.n, 1)) + 0 * error
    centre = np.clip(rate, np.minimum(without, with_trait), np.maximum(without, with_trait))
    bounds = (np.array(wilson(centre, size, t_multiplier(found.df, conf_level))) - without) / slope
    return np.clip(bounds.min(axis=0), 0, 1), np.clip(bounds.max(axis=0), 0, 1)


def contradicted(found: Estimates, without: Floats | float, with_trait: Floats | float) -> Bools:
    """The interval is cut to 0 and 1, which would hide answers that no share of the trait can explain."""
    nearest = np.clip(found.estimate, 0, 1)
    rate = without + (with_trait - without) * nearest
    least_error = np.sqrt(np.abs(divide(rate * (1 - rate), found.n))) / np.abs(with_trait - without)
    return np.abs(found.estimate - nearest) > 4 * np.maximum(found.std_error, least_error) + 1e-12
