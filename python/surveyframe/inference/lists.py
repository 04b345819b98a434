"""The `treat=` and `items=` arguments of the list-experiment verbs."""

from typing import Any

import numpy as np

from surveyframe.devices.trait import values_found
from surveyframe.errors import LimitError, SurveyError, check_count
from surveyframe.formula.terms import Term
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Bools, Floats

MAX_ITEMS = 100


def check_items(items: Any) -> int:
    if (count := check_count("items", items)) > MAX_ITEMS:
        raise LimitError(f"items is {count:,}, and the limit is {MAX_ITEMS}. For an item sum, leave it out.")
    return count


def read_treated(view: View, treat: Term) -> tuple[Bools, Bools | None]:
    """Which rows had the sensitive item, and in which that is known (None if in all)."""
    if not treat.categorical:
        values, present = view.values(treat)
        treated = values == 1
        if np.count_nonzero(treated) == np.count_nonzero(values != 0):
            return treated, present
    raise SurveyError(
        f"treat must be 1 (or true) for the list with the sensitive item and 0 (or false) for the control list, and "
        f"{treat.name!r} holds {values_found(treat.series(view.frame))}. Say which is which with a condition, as in "
        f"treat=pl.col({treat.columns[0] if treat.columns else 'arm'!r}) == ..."
    )


def check_counts(name: str, counts: Floats, treated: Bools, present: Bools | None, items: int) -> None:
    """Refuse a count that its list cannot give."""
    wrong = (counts - treated > items) | (counts < 0) | (counts != np.rint(counts))
    if present is not None:
        wrong &= present
    if wrong.any():
        row = int(wrong.argmax())
        raise SurveyError(
            f"{name!r} is {counts[row]:g} in a {'treated' if treated[row] else 'control'} row, which a list with "
            f"items={items} cannot give: counts are whole numbers from 0 to {items}, or to {items + 1} with the "
            "sensitive item. Check items= (the control items alone) and treat=, and make a refusal null."
        )
