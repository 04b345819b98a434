"""On a standardized design, each estimate must have the standard mix among the rows that it uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from surveyframe.design.sample import Sample
from surveyframe.errors import SurveyError
from surveyframe.formula.terms import Term
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Estimates
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide_or_zero, is_indicator
from surveyframe.numerics.arrays import Floats
from surveyframe.numerics.groups import cross, sum_by
from surveyframe.statistics.totals import Ratio
from surveyframe.variance.rows import Groups

#: The extra that holds a share's variance in a simple random sample from each cell of the standard.
SIMPLE_VARIANCE = "simple_variance"


def complete_views(views: Sequence[View], terms: Sequence[Term], options: Options) -> Sequence[View]:
    """For an estimand that uses only the rows that have all its terms."""
    first = views[0]
    if not options.na_rm or first.sample.standard is None:
        return views
    missing = np.zeros(len(first.rows), dtype=np.bool_)
    for series in (term.series(first.frame) for term in terms if term.columns):
        missing |= (series.fill_nan(None) if series.dtype.is_float() else series).is_null().to_numpy()
    sample = first.sample.restandardized(missing)
    return [_on(view, sample) for view in views]


def own_views(
    views: Sequence[View], read: Callable[[View], Iterable[Quantity]], options: Options, *, jointly: bool
) -> Iterator[tuple[View, Iterable[Quantity]]]:
    """Each view's quantities, with the view to which each belongs. `jointly` says that covariances are wanted."""
    if views[0].sample.standard is None:
        yield from ((view, read(view)) for view in views)
        return
    samples: dict[bytes, Sample] = {}
    for view in views:
        for place, quantity in enumerate(read(view)):
            view.check_complete(options)
            missing = np.zeros(len(view.rows), dtype=np.bool_) if quantity.present is None else quantity.present == 0
            if (pattern := np.packbits(missing).tobytes()) not in samples:
                samples[pattern] = view.sample.restandardized(missing)
            if jointly and len(samples) > 1:
                raise SurveyError(
                    "After standardize, terms that are missing in different rows have different weights, and so no "
                    "covariance. Estimate them apart, or call drop_nulls on them before standardize."
                )
            if place == 0 or not jointly:
                own = _on(view, samples[pattern])
            found = quantity if own is view else next(islice(read(own), place, None))
            yield own, [_with_simple_variance(own, found)]


def _on(view: View, sample: Sample) -> View:
    if sample is view.sample:
        return view
    domains = Groups(sample.rows, view.domains.codes, view.domains.size)
    return View(sample, view.frame, domains, view.all_domains, view.places)


def _with_simple_variance(view: View, quantity: Quantity) -> Quantity:
    variance = _simple_variance(view, quantity)
    if variance is None:
        return quantity
    listed = variance if quantity.order is None else variance[quantity.order]
    return replace(quantity, finish=partial(_finished, quantity.finish, listed))


def _finished(earlier: Callable[[Estimates], Estimates] | None, variance: Floats, found: Estimates) -> Estimates:
    found = found if earlier is None else earlier(found)
    return replace(found, extras={**found.extras, SIMPLE_VARIANCE: variance})


def _simple_variance(view: View, quantity: Quantity) -> Floats | None:
    """The sum over the standard's cells of share^2 p (1 - p) / n (Parker et al. 2017). None if it is no share."""
    statistic, rows, standard = quantity.statistic, view.rows, view.sample.standard
    assert standard is not None
    groups, block, values = statistic.groups, max(statistic.block, 1), statistic.columns[0]
    if not statistic.block and not (isinstance(statistic, Ratio) and values is not None and is_indicator(values)):
        return None
    cells = standard.step.standard_cells
    assert cells is not None
    codes = np.zeros(len(rows), dtype=np.intp) if groups.codes is None else groups.codes
    weights = rows.weights if quantity.present is None else rows.weights * quantity.present
    # A base is the rows among which a share is taken.
    base_cells, bases, _ = cross(codes // block, groups.size // block, rows.units(cells), cells.size)
    sizes, counts = sum_by(base_cells, weights, len(bases)), sum_by(base_cells, weights != 0, len(bases))
    mix = divide_or_zero(sizes, sum_by(bases, sizes, groups.size // block)[bases])
    pairs, group, cell = cross(codes, groups.size, base_cells, len(bases))
    shares = divide_or_zero(sum_by(pairs, statistic.weighted(0), len(group)), sizes[cell])
    return sum_by(group, divide_or_zero(mix[cell] ** 2 * shares * (1 - shares), counts[cell]), groups.size)
