"""Tests of several estimates at once: their estimand, their pooling over imputations, and their table."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from surveyframe.formula.columns import Coded
from surveyframe.formula.terms import Term
from surveyframe.inference.domains import distinct
from surveyframe.inference.estimand import Estimand
from surveyframe.inference.estimation import Reading
from surveyframe.inference.folds.scan import Scan
from surveyframe.inference.folds.sheets import Work
from surveyframe.inference.folds.sums import estimate_sums
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import Aligned, mean, observed_df
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import whole_counts
from surveyframe.inference.results import Estimates, Keys, stacked
from surveyframe.inference.table import Table
from surveyframe.inference.view import View
from surveyframe.numerics.arithmetic import divide
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import members
from surveyframe.statistics.wald import Tests, f_tests, inverses, wald_tests
from surveyframe.variance.rows import Groups

NO_DF = "no degrees of freedom are left for the test; df= sets them"
NO_VARIANCE = "the covariance is singular or unknown: constant values, or too few PSUs for so many comparisons"


class Hypothesis(Estimand):
    """A test in each domain. Imputations are pooled by D2."""

    method: str

    @abstractmethod
    def test(self, view: View, options: Options) -> Estimates:
        """`as_estimates` of the tests in the view's domains."""

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        return stacked([self.test(view, options) for view in views])

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        return pool_statistics(each)

    def report(self, found: Estimates, options: Options) -> Table:
        return table_of_tests(found, self.method)


@dataclass(eq=False, kw_only=True)
class Levels(Quantity):
    """A table in each domain, as large as the largest."""

    #: For each axis, how many levels each domain has.
    counts: Sequence[Ints]


class OfLevels(Hypothesis):
    """A test of a table's estimates, from their covariance within each domain."""

    @abstractmethod
    def levels(self, view: View) -> Levels: ...

    @abstractmethod
    def conclude(self, view: View, levels: Levels, options: Options) -> Estimates: ...

    def test(self, view: View, options: Options) -> Estimates:
        return self.conclude(view, self.levels(view), options)

    def streams(self, options: Options) -> bool:
        return True

    def estimate_scan(self, scan: Scan, by: Sequence[Term], options: Options) -> list[Estimates]:
        def tested(reading: Reading) -> Estimates:
            tables = [(view, cast(Levels, levels)) for view, (levels,) in reading.views]
            return stacked([self.conclude(view, levels, options) for view, levels in tables]).in_order()

        work = Work(self.terms, by, options.overall_label, lambda view: [self.levels(view)])
        return estimate_sums(scan, work, options, lambda readings: list(map(tested, readings)), within=True)


def as_estimates(keys: Keys, tests: Tests, n: Floats) -> Estimates:
    """Tests in the runner's form: the statistic is the estimate."""
    statistic, df, df_denom, p_value = map(np.atleast_1d, tests)
    extras = {"df_denom": df_denom, "p_value": p_value}
    return Estimates(keys, statistic, np.full(len(statistic), np.nan), df, n, extras=extras)


def used_levels(domains: Groups, coded: Coded, present: Bools | None) -> tuple[Ints, Ints]:
    """Each row's rank among the levels that its domain's complete rows have, and each domain's number of those."""
    cells = domains.within(coded.codes, coded.size)
    assert cells.codes is not None
    used = (cells.total(domains.rows.in_full_sample(present)) > 0).reshape(domains.size, coded.size)
    ranks = np.cumsum(used, axis=1) - 1
    return coded.codes if used.all() else np.maximum(ranks, 0).ravel().take(cells.codes), used.sum(axis=1)


def by_shape(counts: Sequence[Ints], test: Callable[[Ints, Sequence[int]], Tests]) -> Tests:
    """Test at once the domains whose tables have the same shape. `counts` are their levels along each axis."""
    shapes, codes = distinct(np.array(counts))
    found = np.full((len(Tests._fields), len(codes)), np.nan)
    for shape, domains in zip(shapes.T.tolist(), members(codes, shapes.shape[1]), strict=True):
        if min(shape) > 1:
            found[:, domains] = test(domains, shape)
    return Tests(*found)


def table_of_tests(found: Estimates, method: Any, extras: Mapping[str, Any] | None = None) -> Table:
    df_denom, p_value = found.extras["df_denom"], found.extras["p_value"]
    notes = found.notes.plus(df_denom == 0, NO_DF).plus(np.isnan(p_value), NO_VARIANCE, fallback=True)
    columns = {"statistic": found.estimate, "df": found.df, "df_denom": df_denom, "p_value": p_value, "method": method}
    n = whole_counts(found.n)
    return Table(found.keys, {**found.keys.label_columns(), **columns, "n": n, **(extras or {})}, notes)


def pool_statistics(each: Sequence[Estimates]) -> Estimates:
    """D2 (Li, Meng, Raghunathan and Rubin 1991), on the chi-squares that have the tests' p-values.

    An F times its degrees of freedom would forget how few the design has, and reject too often.
    """
    from scipy.special import chdtri

    aligned, count = Aligned(each), len(each)
    statistics, sizes, p_values = aligned.field("estimate"), aligned.field("df"), aligned.extra("p_value")
    size = mean(sizes)
    is_f = ~np.isnan(aligned.extra("df_denom"))
    chi_squares = np.where(p_values == 0, statistics * np.where(is_f, sizes, 1), chdtri(size, p_values))
    increase = (1 + 1 / count) * np.sqrt(chi_squares).var(axis=0, ddof=1)
    statistic = np.maximum(chi_squares.mean(axis=0) / size - increase * (count + 1) / (count - 1), 0) / (1 + increase)
    df_denom = size ** (-3 / count) * (count - 1) * (1 + divide(1.0, increase)) ** 2
    own = np.array([mean(statistics), size, mean(aligned.extra("df_denom")), mean(p_values)])
    unknown = np.isnan(p_values)
    same = (increase <= 1e-20) | unknown.all(axis=0)
    tests = Tests(*np.where(same, own, f_tests(statistic, size, df_denom)))
    found = as_estimates(aligned.keys, tests, aligned.of_domain(aligned.field("n")).mean(axis=0))
    return replace(found, notes=aligned.notes(unknown))


def joint_test(found: Estimates) -> Tests:
    """The Wald test that all these estimates are 0, from their covariance; after pooling, D1."""
    assert found.covariance is not None
    unknown = np.isnan(found.estimate + found.variance).any()
    estimates, pooling = np.where(unknown, np.nan, found.estimate), found.pooling
    if pooling is None or pooling.between is None or not pooling.between.any():
        return wald_tests(estimates, found.covariance, float(found.df.min()))
    inside = found.covariance - pooling.between
    increase = float(np.sum(pooling.between * inverses(inside)[0])) / len(found)
    df = _reiter_df(increase, len(found), pooling.imputations, float(pooling.complete_df.min()))
    return wald_tests(estimates, inside * (1 + increase), found.df[0] if len(found) == 1 else df)


def _reiter_df(increase: float, size: int, count: int, complete_df: float) -> float:
    """D1's denominator degrees of freedom for a small sample (Reiter 2007)."""
    t, observed = size * (count - 1), float(observed_df(np.array(complete_df)))
    if not increase > 0 or not complete_df > 0:
        return complete_df
    a = increase * t / max(t - 2, 1)
    b, c = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if t > 4 and c > 0:
        terms = b / ((1 + a) ** 2 * c) + (8 * b / c + 4) / ((1 + a) * c) + 4 / (b * c) + 16 * b / c**3 + 8 / c**2
        return 4 + 1 / (1 / c + a * a * terms / (t - 4))
    # Outside that formula's range: the large-sample value (Li, Raghunathan and Rubin 1991), limited as Barnard and
    # Rubin limit theirs.
    large = 4 + (t - 4) * (1 + 1 / a) ** 2 if t > 4 else t * (1 + 1 / size) * (1 + 1 / increase) ** 2 / 2
    return 1 / (1 / large + (1 + increase) / observed) if observed else large
