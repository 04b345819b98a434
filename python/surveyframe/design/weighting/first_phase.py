"""Whether a filtered design's domain is one that its first phase can tell."""

import numpy as np

from surveyframe.design.sample import Sample
from surveyframe.errors import DesignError
from surveyframe.numerics.arithmetic import divide_or_zero

#: In standard errors; and as a chance.
_TOO_FAR, _TOO_RARE = 5, 1e-3


def check_first_phase_domain(sample: Sample) -> None:
    """Such a domain has, within chance, as many rows as those of its second phase stand for."""
    if sample.domain is None:
        return
    for step, before, _, solution in (taken for taken in sample.steps if taken.step.subsamples):
        phase, rows = step.phase(solution), sample.domain[before[sample.domain] != 0]
        assert phase is not None
        assert step.kept is not None
        if np.count_nonzero(phase.chance[rows] < 1) == np.count_nonzero(phase.chance < 1):
            continue  # no filter has narrowed the phase, whose given probabilities may be rough
        units = rows if phase.units is None else phase.units.codes[rows]
        _, first, sizes = np.unique(units, return_index=True, return_counts=True)
        chance, kept = phase.chance[rows[first]], step.kept[rows[first]]
        expansion, odds = divide_or_zero(kept, chance), sizes**2 * divide_or_zero(1 - chance, chance)
        surplus, variance = sizes @ (expansion - 1), max(odds.sum(), odds @ expansion)
        if surplus**2 > _TOO_FAR**2 * variance or (kept.all() and chance.prod() < _TOO_RARE):
            raise DesignError(
                "The design is filtered on something that only the second phase knows, so the first phase has no "
                "totals for those rows. Weight to totals='phase1' first, and filter or drop_nulls after that."
            )
