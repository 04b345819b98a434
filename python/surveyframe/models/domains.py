"""Fitting a model in each domain of a view."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula.columns import Coded
from surveyframe.formula.model_matrix import ModelData
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import support_of
from surveyframe.inference.view import View
from surveyframe.models.blocks import Block, Single
from surveyframe.models.family import Cases, Response, Specification
from surveyframe.models.rowwise import Rowwise
from surveyframe.models.stacks import LONGEST, Stack, piles
from surveyframe.numerics.arrays import Ints
from surveyframe.numerics.groups import group_starts, members, sort_codes
from surveyframe.variance.base import Support
from surveyframe.variance.rows import Groups

MAX_FITTED_DOMAINS = 100_000
_FEWEST_STACKED = 4


@dataclass(frozen=True, eq=False)
class Reading:
    """What a model reads of a view's rows."""

    model: Specification
    view: View
    data: ModelData
    response: Response

    @classmethod
    def of(cls, model: Specification, view: View, options: Options) -> "Reading":
        response = view.once(model.family, lambda: model.family.read(view))
        data = view.once((model.family, "right"), lambda: model.right.read(view.frame))
        view.missing.update(data.missing)
        view.check_complete(options)
        return cls(model, view, data, response)

    @cached_property
    def complete(self) -> Ints | None:
        """The positions of the rows that the model uses; None if it uses all."""
        return self.data.complete(self.response.present)

    @cached_property
    def groups(self) -> Groups:
        """The complete rows, by domain."""
        return self.view.domains.subset(self.complete)

    @cached_property
    def runs(self) -> tuple[Ints, Ints]:
        """The complete rows in order of domain, and the bounds of each domain's run among them."""
        codes, size = self.groups.codes, self.groups.size
        assert codes is not None
        return sort_codes(codes, size), group_starts(codes, size)

    def members(self, domain: int) -> Ints | None:
        """Its rows among the complete ones; None if it is everyone."""
        return None if self.groups.codes is None else self.runs[0][slice(*self.runs[1][domain : domain + 2])]

    @cached_property
    def support(self) -> Support:
        return support_of(self.view.sample.variance, self.groups)

    def cases(self, rows: Ints | None, whole: Ints | None = None) -> Cases:
        """From some of the complete rows. As in R, knots come from the domain's `whole` rows, complete or not."""
        positions = self.complete if rows is None else rows if self.complete is None else self.complete[rows]
        data, weights = self.data.take(positions), self.groups.rows.weights
        try:
            encoder = self.model.right.learn_from(data, self.data, whole)
        except FormulaError:  # one domain with too few values for knots of its own must not stop the others
            encoder = self.model.right.learn_from(data, self.data, None)
        return Cases(encoder, data, self.response.take(positions), weights if rows is None else weights[rows])


def fit_blocks(reading: Reading) -> list[Block]:
    domains = reading.view.domains
    if domains.size > MAX_FITTED_DOMAINS:
        raise LimitError(f"by= makes {domains.size:,} domains, and models allow {MAX_FITTED_DOMAINS:,}. Merge some.")
    blocks: list[Block] = [stack for alike in _alike(reading) for stack in _stacks(reading, alike)]
    left = np.ones(domains.size, dtype=np.bool_)
    for block in blocks:
        left[block.domains] = False
    has_knots = reading.model.right.has_knots
    wholes = members(domains.codes, domains.size) if has_knots and domains.codes is not None else [None] * domains.size
    for domain in np.flatnonzero(left).tolist():
        rows = reading.members(domain)
        blocks.append(Single(reading.model.family, reading.cases(rows, wholes[domain]), domain, rows))
    return blocks


def _alike(reading: Reading) -> list[Ints]:
    """Sets of small domains that have the same levels of everything, and so the same parameters."""
    groups, response = reading.groups, reading.response
    if response.alone:
        return []
    if groups.codes is None or reading.model.right.has_knots:
        return []  # each domain has knots of its own
    coded = [(values.codes, values.size) for values in reading.data.values.values() if isinstance(values, Coded)]
    if response.levels is not None:
        coded.append((response.values.astype(np.intp), len(response.levels) + 1))
    sizes = np.diff(reading.runs[1])
    small = np.flatnonzero((sizes > 0) & (sizes <= LONGEST))
    if len(small) < _FEWEST_STACKED or groups.size * sum(size for _, size in coded) > 50 * len(groups.rows):
        return []
    seen = [np.ones((groups.size, 1), dtype=np.bool_)]
    for codes, size in coded:
        seen.append(np.zeros((groups.size, size), dtype=np.bool_))
        seen[-1][groups.codes, codes if reading.complete is None else codes[reading.complete]] = True
    patterns, kinds = np.unique(np.packbits(np.hstack(seen)[small], axis=1), axis=0, return_inverse=True)
    return [small[own] for own in members(kinds.ravel(), len(patterns)) if len(own) >= _FEWEST_STACKED]


def _stacks(reading: Reading, domains: Ints) -> Iterator[Block]:
    order, ends = reading.runs
    sizes = np.diff(ends)
    stacked = [domains[pile] for pile in piles(sizes[domains])]
    rows, real = [], []
    for own in stacked:
        places = np.arange(sizes[own].max())
        rows.append(order[ends[own, None] + np.minimum(places, sizes[own, None] - 1)].ravel())
        real.append((places < sizes[own, None]).ravel())
    if own_kind := reading.model.family.stack:
        yield from filter(None, (own_kind.fitted(reading, *pile) for pile in zip(stacked, rows, real, strict=True)))
        return
    cases = reading.cases(np.concatenate(rows))
    setup = reading.model.family.set_up(replace(cases, weights=cases.weights * np.concatenate(real)))
    equations, end = setup.equations, 0
    if not isinstance(equations, Rowwise) or any(own.matrix.indicators for own in equations.predictors):
        return
    with np.errstate(all="ignore"):
        start = next(equations.starts(), None) if equations.size else None
    for own, own_rows, own_real in zip(stacked, rows, real, strict=True) if start is not None else ():
        part = setup._replace(equations=equations.part(slice(end, end := end + len(own_rows))))
        if stack := Stack.fitted(cases.encoder, part, own, own_rows, own_real, np.asarray(start)):
            yield stack
