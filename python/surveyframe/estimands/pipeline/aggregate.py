"""An aggregate: a statistic, or arithmetic on statistics, that is not yet bound to a design."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from surveyframe.errors import FormulaError, LimitError, SurveyError, check_flag, listing
from surveyframe.formula.terms import Term, Terms, resolve_some
from surveyframe.inference.estimand import Descriptive
from surveyframe.interface.public import public

MAX_DEPTH = 200


@dataclass(frozen=True, eq=False)
class Leaf:
    """An estimand with one estimate in each domain."""

    estimand: Descriptive
    #: Equal for leaves that are sure to be the same.
    key: Hashable
    na_rm: bool = False
    #: It stands for the estimand's `n`, which has no standard error.
    counts_rows: bool = False


class Operation(NamedTuple):
    operator: str
    operands: tuple["Tree", ...]


Tree: TypeAlias = Leaf | Operation | float
#: From the design's columns and its `by` terms to a tree for each output, by its default name.
Bind: TypeAlias = Callable[[pl.DataFrame, Sequence[Term]], list[tuple[str, Tree]]]


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate:
    """A statistic for `agg`, as `mean`, `total`, `quantile` and their kin give it.

    Aggregates combine with each other and with numbers by `+ - * / **`, and by `log`, `exp` and `sqrt`. The standard
    error of the result is by the delta method, from their joint covariance.

    See Also:
        `SurveyDesign.agg`, `mean`, `total`, `svy_contrast`

    Examples:
        >>> import surveyframe as sf
        >>> 100 * (sf.total("rent") / sf.total("income"))
        (100 * (total('rent') / total('income')))
    """

    bind: Bind
    text: str
    depth: int = field(default=0, kw_only=True)

    # numpy must leave `np.float64(2) * aggregate` to the methods below.
    __array_ufunc__ = None

    @classmethod
    def of(
        cls, function: str, x: Terms, estimand: Callable[[Term, pl.DataFrame], Descriptive], *settings: Any, na_rm: bool
    ) -> "Aggregate":
        """One output for each term of `x`. `settings` are whatever else `estimand` depends on."""
        check_flag("na_rm", na_rm)

        def bind(schema: pl.DataFrame, by: Sequence[Term]) -> list[tuple[str, Tree]]:
            terms = resolve_some(x, schema, f"{function}'s argument")
            keys = [(function, term.name if term.is_column else term, na_rm, *map(id, settings)) for term in terms]
            return [
                (term.name, Leaf(estimand(term, schema), key, na_rm)) for term, key in zip(terms, keys, strict=True)
            ]

        return cls(bind, f"{function}({x!r})" if isinstance(x, str) else f"{function}(...)")

    @public
    def alias(self, name: str) -> "Aggregate":
        """The same aggregate, with a name for its column.

        Args:
            name: The name, which may be any text. A keyword of `agg` does the same.

        Returns:
            An `Aggregate`.

        See Also:
            `SurveyDesign.agg`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> sf.SurveyDesign(pl.DataFrame({"y": [1, 3]})).agg(sf.mean("y").alias("mean y")).columns
            ['mean y', 'mean y_se']
        """
        if not isinstance(name, str):
            raise SurveyError(f"An aggregate's name must be text, not {name!r}.")

        def bind(schema: pl.DataFrame, by: Sequence[Term]) -> list[tuple[str, Tree]]:
            outputs = self.bind(schema, by)
            if len(outputs) > 1:
                raise FormulaError(
                    f"The aggregate {name!r} has the columns {listing(own for own, _ in outputs)}, which cannot share "
                    "one name. Pass it without a name, or one column at a time."
                )
            return [(name, outputs[0][1])]

        return replace(self, bind=bind)

    @public
    def log(self) -> "Aggregate":
        """The natural logarithm.

        Returns:
            An `Aggregate`, whose standard error is by the delta method.

        See Also:
            `Aggregate.exp`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> sf.SurveyDesign(pl.DataFrame({"y": [0, 2]})).agg(sf.mean("y").log()).row(0)
            (0.0, 1.0)
        """
        return _applied("log", self)

    @public
    def exp(self) -> "Aggregate":
        """The exponential.

        Returns:
            An `Aggregate`, whose standard error is by the delta method.

        See Also:
            `Aggregate.log`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> sf.SurveyDesign(pl.DataFrame({"y": [-1, 1]})).agg(sf.mean("y").exp()).row(0)
            (1.0, 1.0)
        """
        return _applied("exp", self)

    @public
    def sqrt(self) -> "Aggregate":
        """The square root.

        Returns:
            An `Aggregate`, whose standard error is by the delta method.

        See Also:
            `sd`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> sf.SurveyDesign(pl.DataFrame({"y": [3, 5]})).agg(sf.mean("y").sqrt()).row(0)
            (2.0, 0.25)
        """
        return _applied("sqrt", self)

    def __neg__(self) -> "Aggregate":
        return _applied("*", -1, self)

    def __add__(self, other: "Aggregate | float") -> "Aggregate":
        return _applied("+", self, other)

    def __radd__(self, other: float) -> "Aggregate":
        return _applied("+", other, self)

    def __sub__(self, other: "Aggregate | float") -> "Aggregate":
        return _applied("-", self, other)

    def __rsub__(self, other: float) -> "Aggregate":
        return _applied("-", other, self)

    def __mul__(self, other: "Aggregate | float") -> "Aggregate":
        return _applied("*", self, other)

    def __rmul__(self, other: float) -> "Aggregate":
        return _applied("*", other, self)

    def __truediv__(self, other: "Aggregate | float") -> "Aggregate":
        return _applied("/", self, other)

    def __rtruediv__(self, other: float) -> "Aggregate":
        return _applied("/", other, self)

    def __pow__(self, other: "Aggregate | float") -> "Aggregate":
        return _applied("**", self, other)

    def __rpow__(self, other: float) -> "Aggregate":
        return _applied("**", other, self)

    def __repr__(self) -> str:
        return self.text


def _applied(operator: str, *operands: Any) -> Aggregate:
    for operand in operands:
        if not isinstance(operand, (Aggregate, Real)):
            raise SurveyError(
                f"An aggregate combines with numbers and other aggregates, not with {type(operand).__name__}. "
                "Put a column or an expression inside one, as in mean(pl.col('y') * 2)."
            )
    depth = 1 + max(operand.depth for operand in operands if isinstance(operand, Aggregate))
    if depth > MAX_DEPTH:
        raise LimitError(f"Aggregates may be nested {MAX_DEPTH} deep. Add up the columns inside one total() or mean().")

    def bind(schema: pl.DataFrame, by: Sequence[Term]) -> list[tuple[str, Tree]]:
        sides = [each.bind(schema, by) if isinstance(each, Aggregate) else [("", float(each))] for each in operands]
        named = max((side for side, each in zip(sides, operands, strict=True) if isinstance(each, Aggregate)), key=len)
        if any(len(side) not in (1, len(named)) for side in sides):
            raise FormulaError(
                f"The two sides of {operator} select different numbers of columns. Pair them one by one."
            )
        return [
            (name, Operation(operator, tuple(side[place % len(side)][1] for side in sides)))
            for place, (name, _) in enumerate(named)
        ]

    text = f"{operands[0]}.{operator}()" if len(operands) == 1 else f"({operands[0]} {operator} {operands[1]})"
    return Aggregate(bind, text, depth=depth)
