"""The SurveyDesign class."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar

import polars as pl

from surveyframe.design import description, export, operations, projection
from surveyframe.design import imputations as imputing
from surveyframe.design.access import (
    DesignParts,
    changed,
    imputations_of,
    paired_states,
    rows_by_imputation,
    sample_of,
    schema_of,
    weighted,
    widened,
    with_new_columns,
    with_states,
)
from surveyframe.design.arguments import structure
from surveyframe.design.deferred import Deferred, Origin, Recipe
from surveyframe.design.imputations import unstacked
from surveyframe.design.operations import Operation
from surveyframe.design.population import Population
from surveyframe.design.replication import methods
from surveyframe.design.sample import Sample
from surveyframe.design.structure import check_population
from surveyframe.design.supplied import SuppliedMethod, check_rho, supplied
from surveyframe.design.weighting.second_phase import TwoPhase
from surveyframe.errors import check_choice, check_count, check_flag, check_method
from surveyframe.formula.terms import Terms, columns_of, resolve
from surveyframe.formula.unordered import with_enums
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Seed, generator
from surveyframe.sources.engines.base import Source
from surveyframe.sources.frames import as_sample, collected, schema_frame
from surveyframe.variance.stages import LonelyRule

if TYPE_CHECKING:
    from surveyframe.estimands.pipeline.aggregate import Aggregate
    from surveyframe.estimands.pipeline.aggregation import VarTypes
    from surveyframe.verbs.pipeline import GroupedDesign

P = ParamSpec("P")
T = TypeVar("T")


class SurveyDesign(DesignParts):
    """A frame with its weights and the way it was sampled. R: `svydesign`.

    Designs are immutable: whatever changes one returns a new one.

    Args:
        data: A polars or pandas DataFrame, or an Arrow table. On a polars LazyFrame, a DuckDB relation or a Spark
            DataFrame the design stays lazy, and each verb reads what it needs.
        ids: Cluster ids, one term a stage, always nested in the strata. None or "~1": no clusters.
        strata: Strata, one term a stage.
        weights: Final weights. Zero is allowed.
        probs: Inclusion probabilities, one term a stage, in place of `weights`.
        fpc: Population sizes or sampling fractions, one term a stage. They give the weights if nothing else does.
        joint: Joint inclusion probabilities of the first-stage units. A dense or sparse matrix, with the units in order
            of first appearance, or "hartley-rao", "overton", "brewer", "hajek", "deville" or "poisson".
        variance: With `joint`, "ht" (Horvitz-Thompson) or "yg" (Sen-Yates-Grundy). The default is "ht" for a matrix and
            for "poisson", and otherwise "yg".
        beta: The column that "yg" needs when the sample size is random.
        lonely_psu: What to do with a stratum of one PSU: "fail", "remove", "certainty", "adjust" or "average".
        population: The population size, or a frame of auxiliary columns with a row for every unit, the sampled ones
            included. Given alone, it means a simple random sample without replacement.

    See Also:
        `SurveyDesign.from_replicates`, `SurveyDesign.as_replicates`, `SurveyDesign.two_phase`, `read_survey`, `draw`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign
        >>> data = pl.DataFrame({"region": ["N", "N", "S", "S"], "psu": [1, 2, 1, 2], "w": [10, 10, 30, 30]})
        >>> SurveyDesign(data, ids="~psu", strata="~region", weights="~w")
        SurveyDesign
          rows       4
          variables  ids psu; strata region; weights w
          sampling   1 stage, 2 strata, 4 PSUs
          variance   linearized, with replacement; 2 df
          weights    10 to 30, sum 80; Kish effective size 3
    """

    __slots__ = ()

    @public
    def __init__(
        self,
        data: Any,
        *,
        ids: Terms | None = None,
        strata: Terms | None = None,
        weights: Terms | None = None,
        probs: Terms | None = None,
        fpc: Terms | None = None,
        joint: Any = None,
        variance: Literal["ht", "yg"] | None = None,
        beta: Terms | None = None,
        lonely_psu: LonelyRule = "fail",
        population: Any = None,
    ) -> None:
        frame, known = as_sample(data), Population().of(population)
        schema = schema_frame(frame)
        recipe = structure(schema, ids, strata, weights, probs, fpc, joint, variance, beta, lonely_psu, known)
        self._start(frame, schema, recipe, known)

    @classmethod
    @public
    def from_replicates(
        cls,
        data: Any,
        *,
        weights: Terms,
        replicates: Any,
        method: SuppliedMethod,
        rho: float | None = None,
        scale: float | None = None,
        rscales: float | Sequence[float] | None = None,
        mse: bool | None = None,
        combined: bool = True,
        df: float | None = None,
        sampling_fraction: float | Terms | None = None,
        imputation: str | None = None,
        population: Any = None,
    ) -> "SurveyDesign":
        """A design whose replicate weights come with the data. R: `svrepdesign`.

        Args:
            data: As for `SurveyDesign`.
            weights: The full-sample weights.
            replicates: A polars selector, a regex in `^...$`, a list of names, or a matrix, which is copied.
            method: "brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "successive-difference", "acs" or "other".
            rho: Fay's coefficient.
            scale: The factor on the sum of squares, in place of the method's own.
            rscales: A factor for each replicate.
            mse: Centre on the full-sample estimate. The default is True for "acs" and "successive-difference".
            combined: False if the replicates are multipliers of `weights`.
            df: Degrees of freedom. The default is the rank of the replicate weights, less one.
            sampling_fraction: A number or a column: the fraction for which the replicates already have an fpc. With it,
                the variance of a randomizing device or a later phase is restored. `replicate_spec` gives it.
            imputation: For imputations that are stacked, each with its own weights, the column that numbers them.
                `replicate_spec` gives it. Such data are read into memory.
            population: As for `SurveyDesign`.

        Returns:
            A design whose standard errors come from the replicates.

        See Also:
            `SurveyDesign.as_replicates`, `SurveyDesign.replicate_spec`, `with_replicates`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, svy_total
            >>> data = pl.DataFrame({"y": [1, 3], "w": [5, 5], "r1": [10, 0], "r2": [0, 10]})
            >>> design = SurveyDesign.from_replicates(data, weights="w", replicates="^r[0-9]+$", method="jk1")
            >>> svy_total(design, "~y").select("estimate", "std_error").row(0)
            (20.0, 10.0)
        """
        parts = [] if imputation is None else unstacked(collected(data), imputation)
        frame = as_sample(parts[0] if parts else data)
        schema = schema_frame(frame)
        recipe = supplied(
            schema,
            weights,
            replicates,
            method,
            rho=rho,
            scale=scale,
            rscales=rscales,
            mse=mse,
            combined=combined,
            df=df,
            sampling_fraction=sampling_fraction,
        )
        design = cls.__new__(cls)
        design._start(frame, schema, recipe, Population().of(population))
        design._states = [*design._states, *map(recipe.build, parts[1:])]
        return design

    def _start(self, frame: pl.DataFrame | Source, schema: pl.DataFrame, recipe: Recipe, known: Population) -> None:
        self._recipe, self._population = recipe, known
        if isinstance(frame, Source):
            self._states = [Deferred(Origin(frame), recipe, frame.empty)]
            return
        self._states = [recipe.build(frame)]
        if not isinstance(known.source, pl.LazyFrame) and known.size is not None:
            check_population(known.size, frame.height)

    @property
    def data(self) -> pl.DataFrame:
        """The rows in the domain. A lazy design reads them. With imputations, each one's rows with its number."""
        return with_enums(rows_by_imputation(self, lambda one: sample_of(one, None, fixed_order=True).data().clone()))

    @property
    def columns(self) -> list[str]:
        """The names of the columns. A lazy design reads no rows."""
        return schema_of(self).columns

    @property
    def schema(self) -> pl.Schema:
        """The names and types of the columns. A lazy design reads no rows."""
        return with_enums(schema_of(self)).schema

    @property
    def weights(self) -> pl.Series:
        """The final weights of the rows in the domain, in the order of `data`."""
        samples = (sample_of(one, (), fixed_order=True) for one in imputations_of(self))
        return pl.concat([pl.Series("weight", sample.domain_weights.copy()) for sample in samples])

    @property
    def df(self) -> int | float:
        """The design degrees of freedom: PSUs less strata, counting those that hold rows of the domain. R: `degf`."""
        df = sum(sample_of(one, ()).df for one in imputations_of(self)) / len(self._states)
        return int(df) if df.is_integer() else df

    @public
    def filter(self, *predicates: Any, **constraints: Any) -> "SurveyDesign":
        """A subpopulation, whose variance still sees the whole design. R: `subset`.

        Args:
            *predicates: Conditions that must all hold: polars expressions, or formulas such as `"~age >= 18"`. Null and
                NaN count as false.
            **constraints: Columns that must equal a value, as in `sex="f"`.

        Returns:
            A design whose estimates describe those rows.

        See Also:
            `SurveyDesign.drop_nulls`, `SurveyDesign.group_by`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> design = SurveyDesign(pl.DataFrame({"age": [12, 30, 45], "sex": list("ffm")}))
            >>> design.filter("~age >= 18", sex="f").data.rows()
            [(30, 'f')]
        """
        condition = operations.condition(predicates, constraints, schema_of(self))
        return changed(self, condition.operation, self._population.filtered(condition))

    @public
    def drop_nulls(self, subset: Terms | None = None) -> "SurveyDesign":
        """The subpopulation of complete cases. It is a `filter`, and NaN is missing too. R: `na.omit`.

        Args:
            subset: The columns that must have a value: names, a selector or a formula. The default is all.

        Returns:
            A design whose variance still sees the rows that were left out.

        See Also:
            `SurveyDesign.filter`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> SurveyDesign(pl.DataFrame({"y": [1, None, 3]})).drop_nulls("y").data["y"].to_list()
            [1, 3]
        """
        condition = projection.complete(subset, schema_of(self))
        return changed(self, condition.operation, self._population.filtered(condition))

    @public
    def select(self, *exprs: Any, **named_exprs: Any) -> "SurveyDesign":
        """Keep these columns, as in polars. The weights, ids and strata stay in force without theirs.

        Args:
            *exprs: Names, selectors, polars expressions, or a formula such as `"~age + sex"`.
            **named_exprs: New columns, as for `with_columns`.

        Returns:
            A design with the same rows.

        See Also:
            `SurveyDesign.with_columns`, `SurveyDesign.rename`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> SurveyDesign(pl.DataFrame({"y": [1, 3], "w": [5, 5]}), weights="w").select("y").columns
            ['y']
        """
        computed, kept = projection.selection(operations.flattened(exprs), named_exprs, schema_of(self))
        design = self.with_columns(computed) if computed else self
        dropped = set(design.columns).difference(kept.origins)
        return changed(design, kept, design._population.changing(dropped))

    @public
    def rename(self, mapping: Mapping[str, str] | Callable[[str], str], *, strict: bool = True) -> "SurveyDesign":
        """Rename columns, as in polars, in the sample and in its population frame.

        Args:
            mapping: From old names to new ones, or a function such as `str.lower`.
            strict: Refuse an old name that is no column.

        Returns:
            A design with the same rows, weights and variance.

        See Also:
            `SurveyDesign.select`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> SurveyDesign(pl.DataFrame({"AGE": [30, 40], "W": [5, 5]}), weights="W").rename(str.lower).columns
            ['age', 'w']
        """
        check_flag("strict", strict)
        renamed = projection.renaming(mapping, schema_of(self), strict)
        return changed(self, renamed, self._population.renamed(renamed.origins))

    @public
    def with_columns(self, *exprs: Any, **named_exprs: Any) -> "SurveyDesign":
        """Add or replace columns, as in polars. The design variables stay as they were. R: `update`.

        Args:
            *exprs: polars expressions, or lists of them.
            **named_exprs: The same, each with its column's name.

        Returns:
            A design with the same rows, weights and variance.

        See Also:
            `SurveyDesign.select`, `SurveyDesign.join`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> SurveyDesign(pl.DataFrame({"age": [12, 30]})).with_columns(adult=pl.col("age") >= 18).data.rows()
            [(12, False), (30, True)]
        """
        listed = [operations.as_expression(expr) for expr in operations.flattened(exprs)]
        listed += [operations.as_expression(expr).alias(name) for name, expr in named_exprs.items()]
        return with_new_columns(self, [listed] * len(self._states))

    @public
    def join(
        self, other: Any, on: Terms, how: Literal["inner", "left"] = "inner", *, suffix: str = "_right"
    ) -> "SurveyDesign":
        """Add the columns of `other`. A join that would add or drop rows is refused.

        Args:
            other: A frame with at most one row for each key.
            on: The key columns, which both have.
            how: "inner" refuses a row without a match; "left" gives it nulls.
            suffix: Added to the name of a column that the design already has.

        Returns:
            A design with the same rows, weights and variance.

        See Also:
            `SurveyDesign.with_columns`, `SurveyDesign.with_imputations`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> areas = pl.DataFrame({"area": [1, 2], "urban": [True, False]})
            >>> SurveyDesign(pl.DataFrame({"area": [2, 1, 2]})).join(areas, on="area").data["urban"].to_list()
            [False, True, False]
        """
        check_choice("how", how, ("inner", "left"))
        lookup = operations.lookup(collected(other, "other"), on, how, suffix, schema_of(self))
        states = [widened(state, lookup.operation, lookup.joined) for state in self._states]
        return with_states(self, states)

    @public
    def with_imputations(
        self, imputations: Any, *, index: Terms | None = None, on: Terms | None = None
    ) -> "SurveyDesign":
        """Declare multiple imputations or plausible values, which every verb then pools. R: `mitools`, `withPV`.

        `filter`, `with_columns` and the weighting steps that follow apply to each imputation.

        Args:
            imputations: A mapping from a new name to its columns, one for each imputation: a regex in `^...$`, a
                selector or a list, paired in order. Or a list of completed frames, or one frame that stacks them. Their
                columns replace or join the design's.
            index: In a stacked frame, the column that numbers the imputations.
            on: The columns that identify a row. Without them, each imputation has the design's rows in order.

        Returns:
            A design whose results follow Rubin's rules, and have the column `fmi`.

        See Also:
            `SurveyDesign.with_columns`, `SurveyDesign.join`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, svy_mean
            >>> design = SurveyDesign(pl.DataFrame({"pv1": [1, 2, 6], "pv2": [2, 4, 6]}))
            >>> svy_mean(design.with_imputations({"math": "^pv[0-9]+$"}), "~math")["estimate"].item()
            3.5
        """
        schema = schema_of(self)
        if isinstance(imputations, Mapping) and index is None and on is None:
            exprs = imputing.plausible_values(imputations, schema)
            return with_new_columns(with_states(self, paired_states(self, len(exprs))), exprs)
        completions = imputing.completions(imputations, index, on, schema, columns_of(self._recipe.terms))
        pairs = zip(paired_states(self, len(completions)), completions, strict=True)
        states = [widened(state, each.operation, each.schema_after) for state, each in pairs]
        return with_states(self, states)

    @public
    def group_by(self, *by: Terms, overall: bool | str = False) -> "GroupedDesign":
        """Split the design into domains, for `agg`. R: `group_by` in srvyr, and with `overall=`, `cascade`.

        Args:
            *by: Column names, one-sided formulas or polars expressions.

        Returns:
            The grouped design, whose `agg` gives a row for each group.

        See Also:
            `SurveyDesign.agg`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> design = sf.SurveyDesign(pl.DataFrame({"g": list("aabb"), "y": [1, 3, 6, 8]}))
            >>> design.group_by("g").agg(sf.mean("y"), vartype=None).rows()
            [('a', 2.0), ('b', 7.0)]
        """
        from surveyframe.verbs.pipeline import GroupedDesign

        terms = operations.flattened(by)
        resolve(terms, schema_of(self), "group_by")
        return GroupedDesign(self, terms, overall)

    @public
    def agg(
        self,
        *aggregates: "Aggregate",
        vartype: "VarTypes" = "se",
        conf_level: float = 0.95,
        df: float | None = None,
        **named: "Aggregate",
    ) -> pl.DataFrame:
        """Several statistics of the whole design at once. R: `srvyr::summarise`.

        Returns:
            One row, with each aggregate's columns.

        See Also:
            `SurveyDesign.group_by`, `mean`, `total`, `quantile`, `prop`

        Examples:
            >>> import polars as pl
            >>> import surveyframe as sf
            >>> sf.SurveyDesign(pl.DataFrame({"y": [1, 3]})).agg(sf.mean("y"), rows=sf.n()).to_dicts()
            [{'y': 2.0, 'y_se': 1.0, 'rows': 2}]
        """
        return self.group_by().agg(*aggregates, vartype=vartype, conf_level=conf_level, df=df, **named)

    def pipe(self, function: Callable[Concatenate["SurveyDesign", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`function(design, *args, **kwargs)`, for chaining.

        Args:
            function: What to call, with the design as its first argument.
            *args: Its other arguments.
            **kwargs: Its keywords.

        Returns:
            Whatever `function` returns.

        See Also:
            `SurveyDesign.agg`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, svy_mean
            >>> SurveyDesign(pl.DataFrame({"y": [1, 3, 8]})).filter("~y < 5").pipe(svy_mean, "~y")["estimate"].item()
            2.0
        """
        return function(self, *args, **kwargs)

    @public
    def two_phase(
        self, subset: Terms, *, ids: Terms | None = None, strata: Terms | None = None, probs: Terms | None = None
    ) -> "SurveyDesign":
        """A subsample drawn from this sample, as in a case-cohort study or double sampling. R: `twophase`.

        Args:
            subset: The condition that says which rows the second phase took. It may not be missing.
            ids: The clusters that the second phase took whole, nested in its strata. The default is the rows.
            strata: The second phase's strata, known for all rows. Several terms are crossed.
            probs: The chance of being taken, given the first phase. The default is the share of the stratum's units.

        Returns:
            A design whose variance has both phases. Rows that were not taken stay in it with the weight 0.

        See Also:
            `calibrate`, `rake` and `post_stratify` with `totals="phase1"`; `adjust_nonresponse`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> cohort = pl.DataFrame({"case": [1, 1, 0, 0, 0, 0], "marker": [5.1, 6.3, 2.2, 3.0, None, None]})
            >>> SurveyDesign(cohort).two_phase("~!is.na(marker)", strata="~case").weights.to_list()
            [1.0, 1.0, 2.0, 2.0, 0.0, 0.0]
        """
        return weighted(self, TwoPhase.of(schema_of(self), subset, ids, strata, probs))

    @public
    def as_replicates(
        self,
        method: methods.Method = "auto",
        *,
        replicates: int = 500,
        rho: float | None = None,
        mse: bool = False,
        seed: Seed = None,
    ) -> "SurveyDesign":
        """The design with replicate weights, in which every weighting step is redone. R: `as.svrepdesign`.

        Args:
            method: "jk1", "jkn", "brr", "fay" or "bootstrap" (Rao-Wu-Yue; generalized for `joint` designs). "auto"
                is the bootstrap for `joint` designs, an fpc on several stages or over 1,000 PSUs, else a jackknife.
            replicates: The number of bootstrap replicates.
            rho: Fay's coefficient.
            mse: Centre on the full-sample estimate, and not on the replicates' mean.
            seed: For the bootstrap.

        Returns:
            A design with the same estimates, whose standard errors come from the replicates.

        See Also:
            `SurveyDesign.from_replicates`, `SurveyDesign.to_frame`, `with_replicates`

        Examples:
            >>> from surveyframe import datasets, draw
            >>> design = draw(datasets.schools(), 20, cluster="~district", seed=1)
            >>> design.as_replicates().summary()["variance"].item()
            '20 jk1 replicates'
        """
        chosen = check_method(method, methods.METHODS)
        check_flag("mse", mse)
        count = check_count("replicates", replicates, 2)
        methods.check_replicate_count(count)
        entropy = int(generator(seed).integers(2**63))
        make = partial(
            methods.replicated, method=chosen, count=count, rho=check_rho(chosen, rho), mse=mse, seed=entropy
        )
        return changed(self, Operation(make, by_unit=True))

    @public
    def to_frame(self) -> pl.DataFrame:
        """The data with the final weights, and any replicate weights, ready to be written out.

        Returns:
            The data, with `weight` (`final_weight` if that is taken) and `replicate_1`, `replicate_2` and so on.
            Replicates whose fpc varies by row add `sampling_fraction`.

        See Also:
            `SurveyDesign.replicate_spec`, `SurveyDesign.from_replicates`, `SurveyDesign.data`

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign
            >>> SurveyDesign(pl.DataFrame({"y": [1, 3]})).as_replicates("jk1").to_frame().columns
            ['y', 'weight', 'replicate_1', 'replicate_2']
        """
        frame = rows_by_imputation(self, lambda one: export.with_weights(sample_of(one, None, fixed_order=True)))
        return with_enums(frame)

    @property
    def replicate_spec(self) -> dict[str, Any]:
        """Keywords such that `from_replicates(d.to_frame(), **d.replicate_spec)` gives the same standard errors."""
        return export.replicate_spec([sample_of(one, ()) for one in imputations_of(self)], schema_of(self).columns)

    @public
    def summary(self) -> pl.DataFrame:
        """The design's size and the spread of its weights. R: `summary`.

        Returns:
            One row, or one for each imputation: the counts of rows, stages, strata, PSUs and replicates, the weights
            and Kish's effective size.

        See Also:
            `SurveyDesign.df`, `plot_weights`, `svy_summary`

        Examples:
            >>> from surveyframe import datasets, draw
            >>> design = draw(datasets.schools(), 4, strata="~region", cluster="~district", seed=1)
            >>> design.summary().select("strata", "psus").row(0)
            (5, 20)
        """
        return rows_by_imputation(self, lambda one: description.summary(sample_of(one, ()), self._recipe))

    def _described(self) -> dict[str, str]:
        first, count = self._states[0], len(self._states)
        lines = description.lines(first if isinstance(first, Sample) else None, self._recipe)
        return lines if count == 1 else {**lines, "imputed": f"{count} imputations, of which this is the first"}

    def __repr__(self) -> str:
        return description.as_text(self._described())

    def _repr_html_(self) -> str:
        return description.as_html(self._described())
