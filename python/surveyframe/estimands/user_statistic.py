"""The user's own statistic, on replicate weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from surveyframe.design.access import changed, sample_of, with_sample
from surveyframe.design.operations import Operation
from surveyframe.design.sample import Sample
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.errors import SurveyError, listing
from surveyframe.formula.terms import Term
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.results import Absent, Estimates
from surveyframe.inference.single_psu import no_variance, support_of
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Floats, Seed
from surveyframe.numerics.groups import members
from surveyframe.variance.statistic import Influenced

UserFunction: TypeAlias = Callable[[pl.DataFrame, pl.Series], Any]


def replicated(design: SurveyDesign, seed: Seed) -> SurveyDesign:
    """The design, with replicates if it has none."""

    def apply(sample: Sample) -> Sample:
        if sample.variance.has_replicates:
            return sample
        return sample_of(with_sample(design, sample).as_replicates(seed=seed), None)

    return changed(design, Operation(apply))


@dataclass(eq=False)
class UserStatistic(Descriptive):
    terms: Sequence[Term]
    function: UserFunction

    @classmethod
    def of(cls, function: UserFunction, schema: pl.DataFrame) -> "UserStatistic":
        if not callable(function):
            raise SurveyError("statistic must be a function of a frame and its weights.")
        return cls([Term(name, (name,), False) for name in schema.columns], function)

    def quantities(self, view: View, options: Options) -> Iterator[Quantity]:
        if not len(view.rows):
            raise SurveyError("The design has no rows with a weight to compute the statistic on. Widen its filter.")
        codes = view.domains.codes
        parts: list[Any] = [slice(None)] if codes is None else members(codes, view.domains.size)
        frames = [view.frame[part] for part in parts]
        names = list(_named(self.function(frames[0], pl.Series("weight", view.rows.weights[parts[0]].copy()))))

        def compute(weights: Floats) -> Floats:
            pairs = zip(frames, parts, strict=True)
            return np.array([_values(self.function, frame, weights[part], names) for frame, part in pairs]).T

        for place, (name, values) in enumerate(zip(names, compute(view.rows.weights), strict=True)):
            statistic = Influenced(view.domains, [None], values, compute, place, relative=False)
            yield Quantity({"term": name}, statistic, finish=partial(_finished, view))


def _finished(view: View, found: Estimates) -> Estimates:
    """Whether the statistic is a total or a mean is unknown, so only one that never varies is blanked in one PSU."""
    flat = no_variance(found.estimate, found.variance)
    if flat.any():
        flat &= support_of(view.sample.variance, view.domains).single_psu
    return replace(found, variance=np.where(flat, np.nan, found.variance), absent=Absent.UNKNOWN)


def _named(value: Any) -> dict[str, Any]:
    return {str(name): item for name, item in value.items()} if isinstance(value, Mapping) else {"statistic": value}


def _values(statistic: Callable[..., Any], frame: pl.DataFrame, weights: Floats, names: list[str]) -> Floats:
    if not weights.any():
        try:  # a total is 0 in an empty replicate, and a mean undefined
            with np.errstate(all="ignore"):
                named = _named(statistic(frame, pl.Series("weight", weights)))
        except ZeroDivisionError:
            return np.full(len(names), np.nan)
    else:
        named = _named(statistic(frame, pl.Series("weight", weights.copy())))
    try:
        values = np.array([named[name] for name in names], dtype=np.float64).reshape(len(named))
    except (KeyError, TypeError, ValueError) as error:
        raise SurveyError(
            f"statistic must give a number, or a mapping with a number for each of {listing(names)}."
        ) from error
    return np.where(np.isfinite(values), values, np.nan)
