"""The estimand that crosses every question with every banner variable."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from surveyframe.errors import SurveyError, check_choice, check_number, listing
from surveyframe.estimands.crosstab.axes import (
    OVERALL,
    Banner,
    Columns,
    Question,
    set_items,
    split_columns,
    with_common_groups,
)
from surveyframe.estimands.crosstab.cells import Crossing, Percent
from surveyframe.estimands.crosstab.letters import keyed_by_pair, letters_of
from surveyframe.estimands.share_limits import nchs_reliability
from surveyframe.estimands.tested import TermByTerm, Tested, mixed_limits, tests_of
from surveyframe.formula.terms import Term, Terms, resolve, resolve_some
from surveyframe.inference.domains import Domains, distinct
from surveyframe.inference.estimation import Reading, estimate_readings
from surveyframe.inference.options import Options
from surveyframe.inference.pooling import Aligned, rubin
from surveyframe.inference.reporting import estimate_table
from surveyframe.inference.results import Estimates, Keys, stacked
from surveyframe.inference.standardized import own_views
from surveyframe.inference.table import Table
from surveyframe.inference.view import View, check_size
from surveyframe.numerics.arrays import Bools, Floats


@dataclass(eq=False)
class Crosstab(TermByTerm):
    questions: Sequence[Term]
    sets: Mapping[str, Sequence[Term]]
    banner: Sequence[Term]
    percent: Percent
    letters: float | None
    reliability: Literal["nchs"] | None

    def __post_init__(self) -> None:
        check_choice("percent", self.percent, get_args(Percent))
        check_choice("reliability", self.reliability, (None, "nchs"))
        if self.letters is not None:
            check_number("letters", self.letters, 0, 1)
        self.terms = [*self.questions, *(item for items in self.sets.values() for item in items), *self.banner]

    def _read(self, view: View) -> Iterator[Question]:
        for term in self.questions:
            yield Question.of(view, term, zero_one_is_share=self.percent == "column")
        for name, items in self.sets.items():
            yield from set_items(view, name, items)

    def estimate(self, views: Sequence[View], options: Options) -> Estimates:
        return self.estimate_each([views], options)[0]

    def estimate_each(self, imputations: Iterable[Sequence[View]], options: Options) -> list[Estimates]:
        each = list(imputations)
        banners = [
            with_common_groups([Banner.of(term, term.coded(views[0].frame)) for views in each]) for term in self.banner
        ]
        return [
            self._estimate(views, Columns.of(views[0], own), options)
            for views, *own in zip(each, *banners, strict=True)
        ]

    def _estimate(self, views: Sequence[View], columns: Columns, options: Options) -> Estimates:
        plain = replace(options, vcov=False)
        keys = Keys(columns.domains, np.zeros(0, np.intp), {}, np.zeros(0, np.intp))
        labels: list[tuple[str, str | None, bool]] = []
        cells, differences, crossings = [], [], []
        for question in self._read(views[0]):
            own = len(labels) + np.arange(len(question.levels))
            labels += [(question.term, level, question.codes is not None) for level in question.levels]
            check_size("the crosstab", len(labels), columns.domains.size)
            for view in views:
                for place, banner in enumerate(columns.banners):
                    crossing = Crossing(view, question, banner, self.percent, columns.places(view, place), own)
                    found, compared = crossing.estimate(keys, plain, tested=self.letters is not None)
                    cells.append(found)
                    differences += [] if compared is None else [compared]
                    crossings += [crossing] if options.vcov else []
        terms, levels, shares = zip(*labels, strict=True)
        table = {"term": pl.Series("term", terms), "level": pl.Series("level", levels, dtype=pl.String)}
        found = _stacked(cells, table)
        found = found.with_extras(share=np.array(shares, dtype=np.float64)[found.keys.label])
        found = replace(found, covariance=_covariance(crossings, options) if options.vcov else None)
        return Tested.of(found.in_order(), [keyed_by_pair(_stacked(differences, table)) if differences else None])

    def pool(self, each: Sequence[Estimates]) -> Estimates:
        differences = [own for found in each for own in tests_of(found) if own is not None]
        aligned = Aligned(each)
        found = rubin(each).with_extras(n_weighted=aligned.of_domain(aligned.extra("n_weighted")).mean(axis=0))
        return Tested.of(found, [rubin(differences) if len(differences) == len(each) else None])

    def report(self, found: Estimates, options: Options) -> Table:
        shares, domains = found.extras["share"] == 1, found.keys.domains
        banners, groups, letters = split_columns(domains)
        column, labels = domains.codes[-1][found.keys.domain], found.keys.label_columns()
        extras: dict[str, Any] = {"n_weighted": found.extras["n_weighted"]}
        extras["measure"] = pl.Series(["mean", f"{self.percent} share"]).gather(shares.astype(np.uint32))
        if self.sets:
            extras["multiple"] = labels["term"].is_in(list(self.sets))
        if self.letters is not None:
            extras["letter"] = pl.Series(letters, dtype=pl.String).gather(column)
            extras["letters"] = letters_of(found, tests_of(found)[0], self.letters)
            extras["alpha"] = np.full(len(found), float(self.letters))
        if self.reliability:
            extras |= _flags(found, shares)
        labels["banner"] = pl.Series([OVERALL, *(term.name for term in self.banner)]).gather(banners[column])
        labels["group"] = pl.Series(groups).gather(column)
        by, parents = distinct(domains.codes[:-1])
        keys = Keys.of(labels, Domains(domains.levels[:-1], by, domains.overall_label), parents[found.keys.domain])
        order = np.lexsort((column, found.keys.label, keys.domain))
        shown = replace(found, keys=keys).take(order)
        limits = mixed_limits(shown, shares[order], options.conf_level)
        return estimate_table(shown, options, limits, {name: values[order] for name, values in extras.items()})


def resolved(formula: Terms | None, sets: Any, schema: pl.DataFrame) -> tuple[list[Term], dict[str, list[Term]]]:
    """The questions, and the items of each multiple-response set."""
    sets = {} if sets is None else sets
    if not isinstance(sets, Mapping) or not all(isinstance(name, str) for name in sets):
        raise SurveyError("sets= maps each set's name to its items, as in {'News sources': '~tv + radio + web'}.")
    questions = resolve(formula, schema) if sets else resolve_some(formula, schema)
    if taken := [term.name for term in questions if term.name in sets]:
        raise SurveyError(f"{listing(taken)} is both a term and a set. Give the set another name.")
    return questions, {name: resolve_some(items, schema, f"the set {name!r}") for name, items in sets.items()}


def _stacked(parts: Sequence[Estimates], labels: Mapping[str, pl.Series]) -> Estimates:
    domain, label = (np.concatenate([getattr(part.keys, name) for part in parts]) for name in ("domain", "label"))
    return stacked(parts, Keys(parts[0].keys.domains, domain, labels, label))


def _covariance(crossings: Sequence[Crossing], options: Options) -> Floats:
    """Of all the listed cells, which must share one pass."""
    parts = [
        part
        for each in crossings
        for part in own_views([each.view], lambda view, each=each: [each.quantity(view)], options, jointly=False)  # type: ignore[misc]
    ]
    if len({id(view.sample) for view, _ in parts}) > 1:
        raise SurveyError("After standardize, vcov=True needs complete rows. Call drop_nulls before standardize.")
    (found,) = estimate_readings([Reading(parts)], options)
    assert found.covariance is not None
    domains = [each.view.places.repeat(len(each.banner.groups) * each.question.size) for each in crossings]
    places = np.argsort(np.argsort(np.concatenate(domains), kind="stable"))  # it came domain after domain
    starts = np.cumsum([0, *map(len, domains)])
    rows = places[np.concatenate([start + each.listed.ravel() for start, each in zip(starts, crossings, strict=False)])]
    return found.covariance[np.ix_(rows, rows)]


def _flags(found: Estimates, shares: Bools) -> dict[str, Any]:
    """NCHS's standards are for proportions, so a mean has no flag."""
    flags = nchs_reliability(replace(found, estimate=np.where(shares, found.estimate, np.nan)))
    size = np.where(shares, flags["n_effective"], np.nan)
    return {"n_effective": size, "reliability": flags["reliability"].scatter(np.flatnonzero(~shares), None)}
