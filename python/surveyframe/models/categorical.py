"""What the models of a response with several levels share."""

from collections.abc import Sequence

import numpy as np

from surveyframe.errors import LimitError, SurveyError
from surveyframe.formula.columns import level_names
from surveyframe.formula.terms import Term
from surveyframe.inference.view import View
from surveyframe.models.family import Family, Mean, Response
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import compact

MAX_OUTCOMES = 100


def no_rows_at(level: str) -> str:
    return f"no rows have the outcome {level!r}"


class CategoricalResponse(Family):
    """The outcomes are the levels that some row of the design has. A domain may lack some."""

    def __init__(self, term: Term) -> None:
        self.term = term

    @property
    def terms(self) -> Sequence[Term]:
        return [self.term]

    def read(self, view: View) -> Response:
        coded, present = view.levels(self.term)
        _, used = compact(coded.codes if present is None else coded.codes[present], coded.size)
        if len(used) < 2:  # the other levels then name the null rows
            used = np.arange(coded.levels) if coded.levels <= MAX_OUTCOMES else used
        if len(used) > MAX_OUTCOMES:
            raise LimitError(
                f"{self.term.name!r} has {len(used):,} levels, and the {self.name} family allows {MAX_OUTCOMES}. "
                "Group them with cut(), or use another family."
            )
        if len(used) == 1 and len(view.rows):
            only = level_names(coded.labels[used])[0]
            raise SurveyError(f"{self.term.name!r} is {only!r} in every row. The {self.name} family needs two levels.")
        codes = np.searchsorted(used, np.arange(coded.size)).astype(np.float64).take(coded.codes)
        return Response(codes, present, level_names(coded.labels[used]).to_list())

    def observed(self, response: Response, mean: Mean) -> Floats:
        assert response.levels is not None
        assert mean.outcomes is not None
        codes = np.array([response.levels.index(outcome) for outcome in mean.outcomes])
        return (response.values == codes[:, None]).astype(np.float64)


def outcomes_in(response: Response) -> tuple[Floats, Ints, Sequence[str]]:
    """The rows' codes among the outcomes that they have, those outcomes' places among all, and the names of all."""
    assert response.levels is not None
    codes, used = compact(response.values.astype(np.intp), len(response.levels))
    return codes.astype(np.float64), used, response.levels
