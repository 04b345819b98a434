"""A paper's "Table 1": means, spreads and shares, with a test and a standardized difference for each term."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, check_choice, check_flag, listing
from surveyframe.estimands.comparisons import EqualMeans, complete_groups
from surveyframe.estimands.independence import Independence
from surveyframe.estimands.means import mean_of
from surveyframe.estimands.ranks import Ranks
from surveyframe.estimands.tested import TermByTerm, Tested, is_yes_no, mixed_limits, tests_of
from surveyframe.formula.columns import Coded
from surveyframe.formula.terms import Term
from surveyframe.inference.domains import OVERALL, Domains
from surveyframe.inference.estimation import Reading, estimate_readings
from surveyframe.inference.hypotheses import Hypothesis
from surveyframe.inference.notes import Notes
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import Aligned, pooled, rubin
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.reporting import estimate_table, whole_counts
from surveyframe.inference.results import Estimates
from surveyframe.inference.standardized import complete_views, own_views
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, both, check_size
from surveyframe.numerics.arithmetic import zero_for_nan
from surveyframe.numerics.arrays import Bools, Floats
from surveyframe.statistics import balance
from surveyframe.statistics.moments import PopulationVariance
from surveyframe.statistics.proportions import logit
from surveyframe.statistics.quantiles import Distribution

OfNumbers: TypeAlias = Literal["mean_sd", "mean_se", "mean_ci", "median_iqr", "range"]
OfShares: TypeAlias = Literal["n_percent", "percent", "percent_se", "percent_ci"]
Shown: TypeAlias = OfNumbers | OfShares | Sequence[OfNumbers | OfShares]
Statistics: TypeAlias = Shown | Mapping[str, Shown] | None

OF_NUMBERS, OF_SHARES = get_args(OfNumbers), get_args(OfShares)
DEFAULT_STATISTICS = {False: ("mean_sd", "median_iqr"), True: ("n_percent",)}
_QUANTILES = {"median": 0.5, "q1": 0.25, "q3": 0.75, "min": 0.0, "max": 1.0}


@dataclass(frozen=True, eq=False)
class _Groups(Term):
    """A view's domains as a term, which is missing where any `by` term is."""

    levels: Coded

    @classmethod
    def of(cls, view: View) -> "_Groups":
        known = np.all([values.alias("").is_not_null() for values in view.labels], axis=0)
        count = int(np.count_nonzero(known))
        codes = view.domains.at_rows(np.where(known, np.cumsum(known) - 1, count))
        return cls("by", (), True, Coded(codes, pl.Series(np.arange(count)).extend_constant(None, 1 - known.all())))

    def coded(self, frame: pl.DataFrame) -> Coded:
        return self.levels


@dataclass(eq=False)
class Summary(TermByTerm):
    terms: Sequence[Term]
    test: bool | Literal["rank"]
    smd: bool
    statistics: Statistics
    #: Whether the `by` terms are null in the rows for everyone, and no other subset of them has rows.
    null_overall: bool

    def __post_init__(self) -> None:
        check_choice("test", self.test, (False, True, "rank"))
        check_flag("smd", self.smd)
        self.chosen = _chosen(self.statistics, [term.name for term in self.terms])

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        first = views[0]
        if (self.test or self.smd) and not first.all_domains.levels:
            raise SurveyError(f"{'test' if self.test else 'smd'}= compares groups, so name them with by=.")
        views = [first, views[-1]] if self.null_overall and len(views) > 1 else views
        (found,) = estimate_readings(
            [Reading(own_views(views, self._quantities, options, jointly=options.vcov))], options
        )
        return Tested.of(found, list(self._tests(first, options)) if self.test else [])

    def _is_share(self, view: View, term: Term) -> bool:
        named = isinstance(self.statistics, Mapping) and set(self.chosen[term.name]) & set(OF_NUMBERS)
        return term.categorical or (not named and is_yes_no(*view.values(term)))

    def _quantities(self, view: View) -> Iterator[Quantity]:
        for term in self.terms:
            quantity, is_share = mean_of(view, term), self._is_share(view, term)
            groups, present = quantity.statistic.groups, quantity.present
            everyone, counted = view.rows.in_full_sample(None), view.rows.in_full_sample(present)
            missing = view.domains.total(everyone) - view.domains.total(counted)
            extras: dict[str, Any] = {
                "n_missing": missing.repeat(groups.size // max(view.domains.size, 1)),
                "share": float(is_share),
            }
            if is_share:
                cases = counted if term.categorical else both(view.values(term)[0] == 1, counted)
                extras["count"] = groups.total(cases)
                quantity.transform = logit
            else:
                extras |= _variance_and_quantiles(view, *view.values(term))
            quantity.finish = partial(Estimates.with_extras, **extras)
            yield quantity

    def _hypothesis(self, terms: Sequence[Term], is_share: bool) -> Hypothesis:
        return Independence(terms) if is_share else Ranks(terms) if self.test == "rank" else EqualMeans(terms)

    def _tests(self, view: View, options: Options) -> Iterator[Estimates | None]:
        groups, options = _Groups.of(view), replace(options, na_rm=True, vcov=False)
        everyone = View.of(view.sample, self.terms, [])
        for term in self.terms:
            _, present = everyone.levels(term) if term.categorical else everyone.values(term)
            if complete_groups(everyone, groups, present)[0].size < 2:
                yield None
            else:
                is_share, (own,) = self._is_share(view, term), complete_views([everyone], [term], options)
                found = self._hypothesis([term, groups], is_share).test(own, options)
                yield found.with_extras(share=float(is_share))

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        found, aligned = rubin(each), Aligned(each)
        found = found.with_extras(n_missing=aligned.of_domain(aligned.extra("n_missing")).mean(axis=0))
        if "count" in found.extras:  # it is 0 where an imputation lacks the row
            counts = zero_for_nan(aligned.extra("count")).mean(axis=0)
            found = found.with_extras(count=counts + 0 * found.extras["count"])
        tests: list[Estimates | None] = []
        if np.count_nonzero(found.extras["share"] % 1):
            raise SurveyError(
                "A term is 0 or 1 in some imputations and not in others. Make a condition of it, or name it as a "
                "number in statistics=, as in {'x': 'mean_sd'}."
            )
        for term, own in zip(self.terms, zip(*map(tests_of, each), strict=True), strict=False):
            known = [test for test in own if test is not None]
            if len(known) < len(own):
                tests.append(None)
            else:
                share = known[0].extras["share"]
                tests.append(pooled(known, self._hypothesis([term, term], share[0]).pool).with_extras(share=share))
        return Tested.of(found, tests)

    def report(self, found: Estimates, options: Options) -> Table:
        shares, terms = found.extras["share"] > 0, found.keys.label_columns()["term"].to_numpy()
        rows = [terms == term.name for term in self.terms]
        columns, notes = self._descriptions(found, terms, shares), Notes()
        if self.test:
            columns["p_value"], columns["method"], notes = self._reported_tests(found, rows, options)
        if self.smd:
            columns["smd"] = _standardized_differences(found, rows)
            notes = notes.plus(np.isnan(columns["smd"]), "no standardized difference: no two groups vary or overlap")
        table = estimate_table(found, options, mixed_limits(found, shares, options.conf_level), columns)
        notes = Notes.merged([(table.notes or Notes(), slice(None)), (notes, slice(None))], len(found))
        notes = notes.plus(~shares & np.isnan(columns["sd"]), "no standard deviation for one row", fallback=True)
        domains = found.keys.domains
        if not domains.levels:
            return replace(table, notes=notes)
        everyone = (domains.codes == OVERALL).all(axis=0)[found.keys.domain]
        keys = replace(found.keys, domains=_with_nulls(domains)) if self.null_overall else found.keys
        return replace(table, keys=keys, columns={"overall": everyone, **table.columns}, notes=notes)

    def _descriptions(self, found: Estimates, terms: Any, shares: Bools) -> dict[str, Any]:
        def extra(name: str) -> Floats:
            return found.extras.get(name, np.full(len(found), np.nan))

        columns: dict[str, Any] = {name: whole_counts(extra(name)) for name in ("n_missing", "count")}
        columns["sd"] = np.sqrt(np.where(extra("variance") >= 0, extra("variance"), np.nan))
        with_range = any("range" in names for names in self.chosen.values())
        columns |= {name: extra(name) for name in _QUANTILES if with_range or name not in ("min", "max")}
        if self.statistics is not None:
            shown = [_shown(self.chosen[term], share) for term, share in zip(terms, shares.tolist(), strict=True)]
            columns["statistics"] = pl.Series(shown, dtype=pl.String)
        return columns

    def _reported_tests(self, found: Estimates, rows: list[Bools], options: Options) -> tuple[Floats, pl.Series, Notes]:
        p_values, methods, notes = np.full(len(found), np.nan), np.full(len(found), None), Notes()
        for term, test, own in zip(self.terms, tests_of(found), rows, strict=True):
            if test is None:
                notes = notes.plus(own, "no test: fewer than two groups have values")
                continue
            table = self._hypothesis([term, term], test.extras["share"][0]).report(test, options)
            p_values[own], methods[own] = table.columns["p_value"][0], table.columns["method"]
            for text, _ in table.notes.entries if table.notes else ():
                notes = notes.plus(own, f"no test: {text}" if np.isnan(table.columns["p_value"][0]) else text)
        return p_values, pl.Series(methods.tolist(), dtype=pl.String), notes


def _chosen(statistics: Statistics, terms: Sequence[str]) -> dict[str, list[str]]:
    """The statistics asked for, by term."""
    by_term = statistics if isinstance(statistics, Mapping) else dict.fromkeys(terms, statistics or ())
    if stray := [name for name in by_term if name not in terms]:
        raise SurveyError(f"statistics= names {listing(stray)}, and the terms are {listing(terms)}. Use those names.")
    chosen: dict[str, list[str]] = {}
    for term in terms:
        names = by_term.get(term, ())
        chosen[term] = list(names) if isinstance(names, (list, tuple)) else [names]  # type: ignore[list-item]
        for name in chosen[term]:
            check_choice("statistics", name, OF_NUMBERS + OF_SHARES)
        if sum(name in OF_SHARES for name in chosen[term]) > 1:
            raise SurveyError(f"statistics= takes only one of {listing(OF_SHARES)} for a term. Leave out the others.")
    return chosen


def _shown(chosen: Sequence[str], is_share: bool) -> str:
    return " ".join([name for name in chosen if (name in OF_SHARES) == is_share] or DEFAULT_STATISTICS[is_share])


def _variance_and_quantiles(view: View, values: Floats, present: Bools | None) -> dict[str, Floats]:
    variance = PopulationVariance.of(view.domains, values, present)
    shares = np.array(list(_QUANTILES.values()))[:, None]
    quantiles = Distribution(view.domains, values, present).quantiles(shares, "math")
    return {"variance": variance.finish(variance.totals()), **dict(zip(_QUANTILES, quantiles, strict=True))}


def _with_nulls(domains: Domains) -> Domains:
    ends = np.array([[len(levels)] for levels in domains.levels])
    levels = [own.alias("").extend_constant(None, 1).alias(own.name) for own in domains.levels]
    return Domains(levels, np.where(domains.codes == OVERALL, ends, domains.codes))


def _standardized_differences(found: Estimates, rows: Sequence[Bools]) -> Floats:
    """Between the groups that have a value of every `by` term."""
    domains, differences = found.keys.domains, np.full(len(found), np.nan)
    known = np.all([values.alias("").is_not_null() for values in _with_nulls(domains).columns()], axis=0)
    for own in rows:
        used = own & known[found.keys.domain] & (found.n > 0)
        if (count := len(np.unique(found.keys.domain[used]))) < 2:
            continue
        _, group = np.unique(found.keys.domain[used], return_inverse=True)
        _, level = np.unique(found.keys.label[used], return_inverse=True)
        table = np.zeros((count, level.max() + 1))
        table[group, level] = found.estimate[used]
        check_size("smd", table.shape[1], count * (count - 1) // 2)
        if not found.extras["share"][own].all():
            differences[own] = balance.between_means(table[:, 0], found.extras["variance"][used])
        else:
            differences[own] = balance.between_shares(np.column_stack([table, 1 - table.sum(axis=1)]))
    return differences
