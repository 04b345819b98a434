"""The part of a device's noise that finite-population corrections take out of a model's covariance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surveyframe.models.blocks import Block
from surveyframe.models.domains import Reading
from surveyframe.models.rowwise import Rowwise
from surveyframe.numerics.arithmetic import divide_or_zero
from surveyframe.numerics.arrays import Floats


def _lost(reading: Reading) -> Floats | None:
    """By row, what its own variance is multiplied by to give the part that was taken out."""
    rows = reading.groups.rows
    fractions = reading.view.sample.variance.sampling_fractions(rows) if reading.model.family.noisy else None
    return None if fractions is None else fractions * rows.weights**2


def restored_noise(reading: Reading, block: Block) -> Floats | None:
    """To add to the covariances of the block's working parameters."""
    factors = _lost(reading) if block.converged and block.points.size else None
    noise = None if factors is None else block.noise(block.pick(factors))
    return None if noise is None else block.breads @ noise @ block.breads


def shared_noise(fitted: Sequence[tuple[Reading, Sequence[Block]]]) -> Floats | float:
    """To add to the covariances of reported parameters in domains that overlap.

    One draw of the device moves a row's scores in both fits, so their noise is taken as perfectly correlated.
    """
    from scipy.sparse import diags_array, vstack

    if (factors := _lost(fitted[0][0])) is None:
        return 0.0
    pairs = [_noise_influence(reading, block) for reading, blocks in fitted for block in blocks]
    plain, signed = (vstack(each, format="csr") for each in zip(*pairs, strict=True))
    product: Floats = (signed @ diags_array(factors) @ plain.T).toarray()
    return (product + product.T) / 2


def _noise_influence(reading: Reading, block: Block) -> tuple[Any, Any]:
    """The influence (reported parameter, row) of one standard deviation of noise, and it times the variance's sign."""
    from scipy.sparse import csr_array

    groups, equations, width = reading.groups, block.setup.equations, len(block.setup.parameters)
    shape, scores = (len(block.domains) * width, len(groups.rows)), block.scores()
    if not scores or not isinstance(equations, Rowwise):
        return csr_array(shape), csr_array(shape)
    with np.errstate(all="ignore"):
        first, *others = (row[0] for row in equations.likelihood.noise(block.predictors(), equations.response) or ())
    root = np.sqrt(np.abs(first))  # an unbiased estimate of a variance may be negative
    roots = [root, *(0 * root if own is None else divide_or_zero(own * np.sign(first), root) for own in others)]
    influence = block.influence([score._replace(residuals=own) for score, own in zip(scores, roots, strict=True)])
    rows, once = np.unique(np.arange(shape[1]) if block.rows is None else block.rows, return_index=True)
    domains = once // (len(root) // len(block.domains))
    places = np.broadcast_arrays(domains * width + np.arange(width)[:, None], rows)
    coordinates = tuple(each.ravel() for each in places)
    plain, signed = (
        csr_array((each[:, once].ravel(), coordinates), shape) for each in (influence, influence * np.sign(first))
    )
    return plain, signed
