"""The part of a device's noise that finite-population corrections take out of a model's covariance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surveyframe.models.blocks import Block
from surveyframe.models.domains import Reading
from surveyframe.models.rowwise import Pairs, Rowwise
from surveyframe.numerics.arithmetic import zero_for_nan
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
    each_block = [(reading, block) for reading, blocks in fitted for block in blocks]
    equations = [block.setup.equations for _, block in each_block]
    sources = max((len(own.predictors) for own in equations if isinstance(own, Rowwise)), default=1)
    pairs = [_noise_influence(reading, block, sources) for reading, block in each_block]
    plain, signed = (vstack(each, format="csr") for each in zip(*pairs, strict=True))
    product: Floats = (signed @ diags_array(np.tile(factors, sources)) @ plain.T).toarray()
    return (product + product.T) / 2


def _square_roots(pairs: Pairs) -> Floats:
    """Two factors (factor, source, predictor, row) of each row's covariance, which is their product over the sources.

    They differ in sign where an unbiased estimate of a variance is negative.
    """
    size = len(pairs)
    lower = np.zeros((len(pairs[0][0]), size, size))
    for first, row in enumerate(pairs):
        for second, entry in enumerate(row):
            lower[:, first, second] = 0 if entry is None else zero_for_nan(entry)
    values, vectors = np.linalg.eigh(lower) if size > 1 else (lower[:, 0], np.ones_like(lower))
    roots = np.sqrt(np.abs(values))
    return np.array([np.einsum("nsk,nk,npk->spn", vectors, own, vectors) for own in (roots, roots * np.sign(values))])


def _noise_influence(reading: Reading, block: Block, sources: int) -> list[Any]:
    """The influences (reported parameter, source and row) of the two factors of each row's noise."""
    from scipy.sparse import csr_array

    equations, width, size = block.setup.equations, len(block.setup.parameters), len(reading.groups.rows)
    shape, scores = (len(block.domains) * width, sources * size), block.scores()
    if not scores or not isinstance(equations, Rowwise):
        return [csr_array(shape)] * 2
    with np.errstate(all="ignore"):
        roots = _square_roots(equations.likelihood.noise(block.predictors(), equations.response) or ())
    rows, once = np.unique(np.arange(size) if block.rows is None else block.rows, return_index=True)
    domains = once // (roots.shape[-1] // len(block.domains))
    places = np.broadcast_arrays(
        domains * width + np.arange(width)[:, None], rows + size * np.arange(sources)[:, None, None]
    )
    coordinates = tuple(each.ravel() for each in places)

    def influence(residuals: Floats) -> Floats:
        moved = [score._replace(residuals=own) for score, own in zip(scores, residuals, strict=True)]
        return block.influence(moved)[:, once]

    return [csr_array((np.ravel([influence(source) for source in root]), coordinates), shape) for root in roots]
