"""A fitted Cox model."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from surveyframe.interface.public import public
from surveyframe.models.cox.prediction import survival
from surveyframe.models.cox.proportionality import Transform, proportionality
from surveyframe.models.fit import GlmFit


class CoxFit(GlmFit):
    """A fitted Cox model, as `fit_cox` gives it. It has the methods of a `GlmFit`, but for margins and effects.

    `predict` gives a row's hazard ratio against one at the weighted means of the model's columns. `augment` gives each
    row's expected number of events in `fitted`, and its martingale residual.

    See Also:
        `fit_cox`, `svy_cox`, `GlmFit`

    Examples:
        >>> import polars as pl
        >>> from surveyframe import SurveyDesign, fit_cox
        >>> data = pl.DataFrame({"years": range(1, 9), "died": [True] * 8, "dose": [3, 1, 4, 2, 0, 2, 0, 1]})
        >>> fit_cox(SurveyDesign(data), "Surv(years, died) ~ dose").tidy(exponentiate=True)["measure"].item()
        'hazard ratio'
    """

    @public
    def glance(self) -> pl.DataFrame:
        """One row about the fit. R: `summary`.

        Returns:
            The columns of `GlmFit.glance`, and after `n` the unweighted number of events, `n_events`.

        See Also:
            `GlmFit.glance`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_cox
            >>> data = pl.DataFrame({"years": range(1, 7), "died": [1, 1, 0, 1, 0, 1], "dose": [3, 1, 4, 2, 0, None]})
            >>> fit_cox(SurveyDesign(data), "Surv(years, died) ~ dose").glance().select("n", "n_events").row(0)
            (5, 3)
        """
        facts, readings = super().glance(), [fitted.solved.reading for fitted in self._fits.each]
        events = sum(own.groups.rows.count(own.response.take(own.complete).values[1] > 0) for own in readings)
        return facts.insert_column(facts.columns.index("n") + 1, pl.Series("n_events", [round(events / len(readings))]))

    @public
    def survival(
        self, frame: Any, *, at: float | Iterable[float] | None = None, conf_level: float | None = None
    ) -> pl.DataFrame:
        """The predicted survival curve of each new row, with log-log confidence limits. R: `predict(type="curve")`.

        The errors count those of the coefficients and of the baseline hazard.

        Args:
            frame: The rows, with the columns that the model's terms and strata read.
            at: A time, or a list of them. By default, each time at which the sample has an event.

        Returns:
            Each row at each time: its columns, `estimate`, `std_error`, `conf_low`, `conf_high`, `cv`, `df`, `n`, `at`
            and `note`.

        See Also:
            `svy_km`, `GlmFit.predict`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_cox
            >>> data = pl.DataFrame({"years": range(1, 9), "died": [True] * 8, "dose": [3, 1, 4, 2, 0, 2, 0, 1]})
            >>> fit = fit_cox(SurveyDesign(data), "Surv(years, died) ~ dose")
            >>> fit.survival(pl.DataFrame({"dose": [0, 4]}), at=3).select("dose", pl.col("estimate").round(2)).rows()
            [(0, 0.85), (4, 0.3)]
        """
        return survival(self._fits, frame, at, self._options(conf_level))

    @public
    def test_proportional(self, *, transform: Transform = "km") -> pl.DataFrame:
        """Check proportional hazards, by design-based score tests of interactions with time. R: `cox.zph`.

        A small p-value says that the term's hazard ratio changes with time.

        Args:
            transform: The scale of time: "km" (the share who have had the event), "identity" or "log".

        Returns:
            A row for each term, and "GLOBAL" for all at once.
            {tests}

        See Also:
            `GlmFit.anova`.

        Examples:
            >>> import polars as pl
            >>> from surveyframe import SurveyDesign, fit_cox
            >>> data = pl.DataFrame({"years": range(1, 9), "died": [True] * 8, "dose": [3, 1, 4, 2, 0, 2, 0, 1]})
            >>> fit_cox(SurveyDesign(data), "Surv(years, died) ~ dose").test_proportional()["term"].to_list()
            ['dose', 'GLOBAL']
        """
        return proportionality(self._fits, transform)
