"""Fitting a model in each domain of a view."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from surveyframe.errors import LimitError
from surveyframe.formula.model_matrix import ModelData
from surveyframe.inference.options import Options
from surveyframe.inference.single_psu import support_of
from surveyframe.inference.view import View
from surveyframe.models.blocks import Block, Single
from surveyframe.models.family import Cases, Response, Specification
from surveyframe.numerics.arrays import Ints
from surveyframe.numerics.groups import members
from surveyframe.variance.base import Support
from surveyframe.variance.rows import Groups

MAX_FITTED_DOMAINS = 100_000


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
        domains, complete = self.view.domains, self.complete
        if complete is None:
            return domains
        return Groups(
            domains.rows.subset(complete), None if domains.codes is None else domains.codes[complete], domains.size
        )

    @cached_property
    def members(self) -> Sequence[Ints | None]:
        """Each domain's rows among the complete ones."""
        groups = self.groups
        return [None] if groups.codes is None else members(groups.codes, groups.size)

    @cached_property
    def support(self) -> Support:
        return support_of(self.view.sample.variance, self.groups)

    def cases(self, rows: Ints | None, whole: Ints | None = None) -> Cases:
        """From some of the complete rows. As in R, knots come from the domain's `whole` rows, complete or not."""
        positions = self.complete if rows is None else rows if self.complete is None else self.complete[rows]
        data, weights = self.data.take(positions), self.groups.rows.weights
        encoder = self.model.right.learn_from(data, self.data, whole)
        return Cases(encoder, data, self.response.take(positions), weights if rows is None else weights[rows])


def fit_blocks(reading: Reading) -> list[Block]:
    domains = reading.view.domains
    if domains.size > MAX_FITTED_DOMAINS:
        raise LimitError(f"by= makes {domains.size:,} domains, and models allow {MAX_FITTED_DOMAINS:,}. Merge some.")
    wholes: Sequence[Ints | None] = reading.members
    if reading.complete is not None and domains.codes is not None:
        wholes = members(domains.codes, domains.size)
    return [
        Single(reading.model.family, reading.cases(rows, whole), domain, rows)
        for domain, (rows, whole) in enumerate(zip(reading.members, wholes, strict=True))
    ]
