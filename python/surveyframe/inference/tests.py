"""Running a test in each domain, and the frame of the results."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from surveyframe.errors import LimitError
from surveyframe.inference import tidy
from surveyframe.inference.options import Options
from surveyframe.inference.view import View
from surveyframe.numerics.arrays import Bools, Ints
from surveyframe.numerics.groups import members
from surveyframe.statistics.independence import Test
from surveyframe.variance.rows import Rows

MAX_FITTED_DOMAINS = 100_000


def domain_positions(view: View) -> Sequence[Ints | None]:
    """Each domain's rows among the view's; None for all of them."""
    domains = view.domains
    if domains.size > MAX_FITTED_DOMAINS:
        raise LimitError(
            f"by= makes {domains.size:,} domains; tests and models allow {MAX_FITTED_DOMAINS:,}. Merge some."
        )
    return [None] if domains.codes is None else members(domains.codes, domains.size)


def complete_domains(view: View, present: Bools | None, options: Options) -> Iterator[tuple[Ints | slice, Rows]]:
    """Each domain's rows that are `present`, as positions among the view's and as rows of the sample."""
    view.check_complete(options)
    for positions in domain_positions(view):
        if present is not None:
            positions = np.flatnonzero(present) if positions is None else positions[present[positions]]
        yield (slice(None), view.rows) if positions is None else (positions, view.rows.subset(positions))


def frame(
    domains: Sequence[pl.Series], term: str, tests: Sequence[Test], method: str, n: Sequence[int]
) -> pl.DataFrame:
    notes = tidy.Notes()
    for note in dict.fromkeys(test.note for test in tests if test.note):
        notes.add(np.array([test.note == note for test in tests]), note)
    numbers = np.array([test[:4] for test in tests], dtype=np.float64).reshape(-1, 4).T
    columns = {
        "term": term,
        **dict(zip(Test._fields, numbers, strict=False)),
        "method": method,
        "n": np.array(n, dtype=np.int64),
    }
    return tidy.frame(domains, tidy.columns(columns, len(tests)), notes)
