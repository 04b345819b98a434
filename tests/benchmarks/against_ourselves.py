"""What an analysis costs in simpler calls of our own, cold and warm."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

import analyses
import samples
import surveyframe as sf
from analyses import cox, glm, kaplan_meier, mean, median
from timing import best_times, heading, peak_bytes, row, shown, sized

MOST_MIB = 1024


class Cost(NamedTuple):
    workload: str
    unit: str
    most: float
    call: Callable
    simple: Callable
    sizes: tuple = (10_000, 1_000_000)
    #: From the frame to the design, for the call and for the simple one.
    designs: tuple = (samples.clustered, samples.clustered)
    shape: Callable = lambda frame: frame


def _answers(rng, rows, levels, missing, *, enum):
    names = [f"Answer {level}" for level in range(levels)]
    series = pl.Series(names, dtype=pl.Enum(names) if enum else pl.String).gather(rng.integers(0, levels, rows))
    return series.scatter(np.flatnonzero(rng.random(rows) < missing), None)


def poll(frame, *, enum):
    """Questions of 2 to 7 answers, every other one with missing answers, and banners of 2 to 6 groups."""
    answers = partial(_answers, np.random.default_rng(0), frame.height, enum=enum)
    questions = {f"q{index}": answers(2 + index % 6, index % 2 / 20) for index in range(50)}
    return frame.with_columns(**questions, **{f"g{index}": answers(2 + index, 0) for index in range(5)})


def tab_book(design):
    return sf.svy_crosstab(design, [f"q{i}" for i in range(50)], banner=[f"g{i}" for i in range(5)], na_rm=True)


def _by_500(name, call, most):
    return Cost(f"{name} by 500 domains", "the same without `by`", most, partial(call, by="~domain"), call, (200_000,))


def _two_phases(name, first):
    return Cost(name, "means", 15, mean, mean, designs=(lambda frame: analyses.second_phase(first(frame)), first))


_FIXED_EFFECTS = partial(glm, more=" + factor(group)")
COSTS = [
    Cost("Cox, 12 terms, tied times", "logistic fits", 5, cox, glm),
    Cost("Cox, 12 terms, distinct times", "logistic fits", 5, partial(cox, time="time"), glm),
    Cost("ordinal, 5 levels", "logistic fits", 5, partial(glm, family="ordinal"), glm),
    Cost("multinomial, 4 levels", "logistic fits", 10, partial(glm, family="multinomial"), glm),
    Cost("negative binomial", "logistic fits", 5, partial(glm, family="negative-binomial"), glm),
    Cost("logistic with 200 fixed effects", "logistic fits", 10, _FIXED_EFFECTS, glm, (1_000_000,)),
    Cost("Kaplan-Meier at 10 times", "medians", 10, kaplan_meier, median),
    Cost("Gini", "medians", 6, lambda design: sf.svy_inequality(design, "~income"), median),
    Cost("`agg` of three, by 50", "the three verbs apart", 1, analyses.three_together, analyses.three_apart),
    Cost(
        "`overall=True` on two terms",
        "the same without it",
        3,
        analyses.with_margins,
        partial(analyses.with_margins, overall=False),
    ),
    Cost(
        "10 plausible values, 80 replicates, by 50",
        "one value",
        6,
        partial(sf.svy_mean, formula="~score", by="~area"),
        partial(mean, by="~area"),
        designs=(lambda frame: analyses.scored(samples.supplied(frame)), samples.supplied),
        shape=samples.with_replicates,
    ),
    _two_phases("a two-phase mean of rows", lambda frame: sf.SurveyDesign(frame, fpc="~N")),
    _two_phases("a two-phase mean of clusters", samples.clustered),
    *(
        Cost(f"50 {kind} questions by 5 banner variables", "means", 500, tab_book, mean, (100_000,), shape=shape)
        for kind, shape in {"Enum": partial(poll, enum=True), "String": partial(poll, enum=False)}.items()
    ),
    *(_by_500(f"{family} model", partial(glm, family=family), 5) for family in analyses.RESPONSES),
    _by_500("Cox model", cox, 5),
    _by_500("chi-square test", partial(sf.svy_chisq, formula="~age + race"), 10),
]


def ratios(cost, rows):
    """Cold and warm."""
    frame, calls = cost.shape(analyses.survey(sized(rows))), (cost.call, cost.simple)
    pairs = list(zip(calls, cost.designs, strict=True))
    cold = best_times(*(lambda call=call, design=design: call(design(frame)) for call, design in pairs), budget=0.2)
    warm = best_times(*(partial(call, design(frame)) for call, design in pairs), budget=0.2)
    return cold[0] / cold[1], warm[0] / warm[1]


def main():
    heading("Costs in simpler calls: cold / warm", "workload", "in", "10,000 rows", "more rows", "at most")
    met = []
    for cost in COSTS:
        cells = ["", ""]
        for rows in cost.sizes:
            found = ratios(cost, rows)
            met.append(max(found) <= cost.most)
            text = " / ".join(shown(ratio, most=cost.most) for ratio in found)
            cells[rows > 10_000] = text if rows == 10_000 else f"{text} at {rows:,}"
        row(cost.workload, cost.unit, *cells, cost.most)
    design = samples.clustered(analyses.survey(sized(1_000_000)))
    peaks = [peak_bytes(partial(call, design)) / 2**20 for call in (_FIXED_EFFECTS, kaplan_meier)]
    fixed, curve = (shown(peak, most=MOST_MIB) for peak in peaks)
    print(f"\nAt a million rows, the fixed effects take {fixed} MiB of arrays, and Kaplan-Meier {curve} MiB.")
    return all(met) and max(peaks) <= MOST_MIB
