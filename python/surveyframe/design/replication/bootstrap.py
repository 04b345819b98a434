"""Bootstrap factors whose covariance is the design's variance formula."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from surveyframe.errors import LimitError
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.cells import Grid, Nesting, dense
from surveyframe.numerics.groups import sort_codes
from surveyframe.variance.forms import Diagonal, Form, Pairwise, Spread
from surveyframe.variance.replicate_weights import FactorBlocks
from surveyframe.variance.stages import Sampling

_BLOCK_ENTRIES = 1 << 16
# Factors past this many are not kept, but drawn again from the seed whenever they are needed.
_KEPT_ENTRIES = 1 << 26
MAX_MATRIX_UNITS = 10_000

#: From a generator and a number of replicates to their deviations from 1, (replicate, finest unit).
Draw = Callable[["np.random.Generator", int], Floats]


def bootstrap(sampling: Sampling, weights: Floats, count: int, seed: int) -> tuple[FactorBlocks, float]:
    """The replicates, and how far their deviations were shrunk to keep the weights positive."""
    joint, units = sampling.joint, sampling.stages[-1].size
    if joint is not None and joint.rule == "matrix" and sampling.stages[0].size > MAX_MATRIX_UNITS:
        raise LimitError(f"The bootstrap of a joint matrix is limited to {MAX_MATRIX_UNITS:,} units. Use a named rule.")
    if joint is not None and joint.rule in ("hartley-rao", "overton"):
        sampling = replace(sampling, joint=replace(joint, variance="yg"))  # their "ht" form can be negative
    lonely = any(sampling.lonely(index).any() for index in range(len(sampling.stages)))
    resample = joint is None and not (lonely and sampling.lonely_psu in ("adjust", "average"))
    draw = _rao_wu_yue(sampling) if resample else partial(_generalized, [_root(form) for form in sampling.forms])
    blocks = _Blocks(draw, count, max(_BLOCK_ENTRIES // units, 1), seed, _KEPT_ENTRIES // units)
    replicates = FactorBlocks(count, weights, sampling.units, blocks, blocks.size)
    if resample:
        return replicates, 1.0
    shrinkage = max(1.0, 1.01 * (1 - min(block.min() for block in replicates.blocks())))
    return replace(replicates, block=replace(blocks, shrinkage=shrinkage, kept={}, latest={})), shrinkage


@dataclass(frozen=True, eq=False)
class _Blocks:
    draw: Draw
    count: int
    size: int
    seed: int
    #: How many replicates to keep.
    keep: int
    shrinkage: float = 1.0
    kept: dict[int, Floats] = field(default_factory=dict)
    #: The last block that was not kept, since its replicates are read one after another.
    latest: dict[int, Floats] = field(default_factory=dict)

    def __call__(self, block: int) -> Floats:
        if (factors := self.kept.get(block, self.latest.get(block))) is None:
            factors = self.draw(
                np.random.default_rng([self.seed, block]), min(self.size, self.count - block * self.size)
            )
            if self.shrinkage != 1:
                factors /= self.shrinkage
            factors += 1
            self.latest.clear()
            (self.kept if block * self.size < self.keep else self.latest)[block] = factors
        return factors


@dataclass(frozen=True, eq=False)
class _Resampler:
    """Draws n - 1 of each stratum's n units with replacement."""

    #: For each draw, its stratum's size and where that begins in `order`.
    sizes: Floats
    starts: Ints
    order: Ints | None
    #: A unit drawn t times gets the deviation slope * t - offset.
    slope: Floats
    offset: Floats
    units: Nesting | None

    def deviations(self, rng: "np.random.Generator", count: int) -> Floats:
        units = len(self.slope)
        picks = (rng.random((count, len(self.sizes))) * self.sizes).astype(np.intp)
        picks += self.starts
        if self.order is not None:
            picks = self.order.take(picks)
        picks += np.arange(count)[:, None] * units
        deviations = np.bincount(picks.ravel(), minlength=count * units).reshape(count, units) * self.slope
        deviations -= self.offset
        return _at_finest(deviations, self.units)


def _rao_wu_yue(sampling: Sampling) -> Draw:
    """Rao, Wu and Yue (1992), stage by stage as in Beaumont and Émond (2022)."""
    resamplers = []
    second_moment: Floats | float = 1.0
    for index, (stage, form) in enumerate(zip(sampling.stages, sampling.forms, strict=True)):
        assert isinstance(form, Spread)
        strata = stage.strata
        counts = strata.counts.astype(np.intp)
        sizes = strata.counts[strata.codes]
        if index:
            assert isinstance(second_moment, np.ndarray)
            second_moment = second_moment[stage.unit_parents.codes]
        # The factors of the stages multiply, so those before inflate this stage's variance by their second moment.
        variance = form.scale * (1 - 1 / sizes) / second_moment
        second_moment = second_moment * (1 + variance)
        offset = np.minimum(np.sqrt(variance), 1)
        starts = np.repeat(np.cumsum(counts) - counts, counts - 1)
        order = None if strata.starts is not None else sort_codes(strata.codes, strata.size)
        slope = offset * sizes / np.maximum(sizes - 1, 1)
        resamplers.append(_Resampler(np.repeat(strata.counts, counts - 1), starts, order, slope, offset, form.units))
    return partial(_multiplied, resamplers)


def _multiplied(resamplers: Sequence[_Resampler], rng: "np.random.Generator", count: int) -> Floats:
    deviations = resamplers[0].deviations(rng, count)
    for resampler in resamplers[1:]:
        deviations = (1 + deviations) * (1 + resampler.deviations(rng, count)) - 1
    return deviations


def _root(form: Form) -> tuple[Form, Floats]:
    """The form with the square root of its coefficients; a negative part counts as 0."""
    if isinstance(form, (Spread, Diagonal)):
        return form, np.sqrt(np.maximum(form.scale, 0))
    assert isinstance(form, Pairwise)
    values, vectors = np.linalg.eigh(dense(form.coefficients))
    return form, (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def _generalized(roots: Sequence[tuple[Form, Floats]], rng: "np.random.Generator", count: int) -> Floats:
    """The generalized bootstrap (Beaumont and Patak 2012): random signs, through a square root of each form."""
    parts = []
    for form, root in roots:
        signs = rng.integers(0, 2, (count, len(root)), dtype=np.int8) * 2.0 - 1
        deviations = signs @ root if root.ndim == 2 else signs * root
        if isinstance(form, Spread):
            strata = Grid(*deviations.shape).merge_units(form.strata)
            deviations -= form.shares * strata.spread(strata.sum(deviations))
        parts.append(_at_finest(deviations, form.units))
    return sum(parts[1:], parts[0])


def _at_finest(values: Floats, units: Nesting | None) -> Floats:
    return values if units is None else values.take(units.codes, axis=1)
