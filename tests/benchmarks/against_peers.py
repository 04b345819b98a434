"""Models and analyses against svy, statsmodels and R, cold. R's rows are skipped if it or a package is absent."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import svy
from statsmodels.api import MNLogit

import analyses
import samples
import surveyframe as sf
from analyses import RESPONSES, RIGHT
from timing import heading, in_r, row, shown, sized, timed

SIZES = (10_000, 100_000, 1_000_000)
_DESIGN = ["stratum", "psu", "w"]
_PREDICTORS = RIGHT.split(" + ")
_AGG = """as_survey_design(data, ids = psu, strata = stratum, weights = w) |> group_by(area) |>
  summarise(mean = survey_mean(y0), total = survey_total(y1), median = survey_median(y2))"""
_MARGINS = """design <- clustered()
  c(lapply(c(~sex + area, ~area, ~sex), function(by) svyby(~y0, by, design, svymean)), list(svymean(~y0, design)))"""
_PLAUSIBLE = f"""design <- svrepdesign(data = data, weights = ~w, repweights = "rep[0-9]+", type = "Fay", rho = 0.5)
  MIcombine(withPV(list(score ~ {" + ".join(samples.OUTCOMES)}), design,
    function(design) svyby(~score, ~area, design, svymean), rewrite = FALSE))"""
_TWO_PHASES = (
    "svymean(~y0, twophase(list(~1, ~1), list(NULL, ~race), fpc = list(~N, NULL), subset = ~I(taken == 'true'), "
    "data = data))"
)


class Contest(NamedTuple):
    workload: str
    peer: str
    #: The least ratio at each size.
    targets: dict
    #: From the frame to the result.
    ours: Callable
    #: From the frame to its seconds and numbers.
    theirs: Callable
    #: The columns of our result that hold those numbers, in any order.
    columns: tuple = ("estimate", "std_error")
    shape: Callable = lambda frame: frame
    tolerance: float = 1e-6


def _cold(analysis, *arguments):
    return lambda frame: analysis(samples.clustered(frame), *arguments)


def _in_r(columns, call, answer="coef(found), SE(found)", packages=("survey",)):
    return lambda frame: in_r(frame.select(*_DESIGN, *columns), call, answer, packages)


def _in_svy(family, frame):
    terms = ["x0", "x1", "x2", svy.Cat("age"), svy.Cat("race")]
    seconds, found = timed(
        lambda: samples.peer_clustered(frame).glm.fit(RESPONSES[family], x=terms, family=family.replace("-", "_"))
    )
    return seconds, found.to_polars()["estimate"][:12]


def _in_statsmodels(frame):
    """It takes no weights and no design, and its matrix is made beforehand."""
    dummies = [pl.col(name) == level for name in ("age", "race") for level in frame[name].unique().sort()[1:]]
    matrix = frame.select(pl.lit(1), "x0", "x1", "x2", *(own.alias(str(i)) for i, own in enumerate(dummies)))
    matrix, choice = matrix.cast(pl.Float64).to_numpy(), frame["choice"].to_numpy()
    seconds, found = timed(lambda: MNLogit(choice, matrix).fit(disp=False))
    return seconds, found.params.ravel()


def _against_svy(name, family, targets):
    def ours(frame):
        return analyses.glm(samples.clustered(frame), family).head(12)

    return Contest(name, "svy", targets, ours, partial(_in_svy, family), ("estimate",), tolerance=1e-4)


CONTESTS = [
    _against_svy("logistic, 12 terms", "binomial", {10_000: 3, 1_000_000: 5}),
    _against_svy("negative binomial", "negative-binomial", {10_000: 3, 1_000_000: 3}),
    Contest(
        "multinomial, 4 levels",
        "statsmodels' `MNLogit`",
        {10_000: 3, 1_000_000: 3},
        _cold(analyses.glm, "multinomial"),
        _in_statsmodels,
        ("estimate",),
        lambda frame: frame.with_columns(w=1),
        1e-4,
    ),
    Contest(
        "ordinal, 5 levels",
        "R's `svyolr`",
        {10_000: 20, 100_000: 20},
        _cold(analyses.glm, "ordinal"),
        _in_r(["grade", *_PREDICTORS], f"svyolr(factor(grade) ~ {RIGHT}, clustered())"),
        tolerance=1e-4,
    ),
    Contest(
        "Cox, 12 terms",
        "R's `svycoxph`",
        {10_000: 10, 100_000: 10},
        _cold(analyses.cox),
        _in_r(["months", "event", "sex", *_PREDICTORS], f"svycoxph(Surv(months, event) ~ {RIGHT} + sex, clustered())"),
    ),
    Contest(
        "`agg` of a mean, a total and a median, by 50",
        "R's srvyr",
        {10_000: 30, 100_000: 30},
        _cold(analyses.three_together),
        _in_r(["area", "y0", "y1", "y2"], _AGG, "with(found, c(mean, mean_se, total, total_se, median))", ["srvyr"]),
        ("mean", "mean_se", "total", "total_se", "median"),
    ),
    Contest(
        "`overall=True` on two terms",
        "R's `svyby`",
        {10_000: 30, 100_000: 30},
        _cold(analyses.with_margins),
        _in_r(["area", "sex", "y0"], _MARGINS, "unlist(lapply(found, function(own) c(coef(own), SE(own))))"),
    ),
    Contest(
        "10 plausible values, 80 replicates, by 50",
        "R's `withPV`",
        {10_000: 20},
        lambda frame: analyses.plausible_values(samples.supplied(frame)),
        _in_r(["area", *samples.OUTCOMES, "^rep[0-9]+$"], _PLAUSIBLE, packages=["survey", "mitools"]),
        shape=samples.with_replicates,
    ),
    Contest(
        "a two-phase mean",
        "R's `twophase`",
        {10_000: 100},
        lambda frame: analyses.mean(analyses.second_phase(sf.SurveyDesign(frame, fpc="~N"))),
        _in_r(["y0", "race", "taken", "N"], _TWO_PHASES),
    ),
]


def _cell(contest, rows):
    """The text, and whether the target is met."""
    if rows not in contest.targets:
        return "", True
    frame, least = contest.shape(analyses.survey(sized(rows))), contest.targets[rows]
    if (peer := contest.theirs(frame)) is None:
        return "not run", True
    seconds, result = timed(partial(contest.ours, frame), runs=5)
    ours, theirs = np.sort(result.select(contest.columns).to_numpy().ravel()), np.sort(peer[1])
    agree = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=contest.tolerance, atol=contest.tolerance)
    ratio = peer[0] / seconds
    return shown(ratio, least, agree=agree), agree and ratio >= least


def main():
    sizes, met = (f"{rows:,} rows" for rows in SIZES), []
    heading("Models and analyses: the peer's time over ours, cold", "workload", "peer", *sizes, "aim")
    for contest in CONTESTS:
        texts, reached = zip(*(_cell(contest, rows) for rows in SIZES), strict=True)
        row(contest.workload, contest.peer, *texts, "; ".join(map(str, dict.fromkeys(contest.targets.values()))))
        met += reached
    return all(met)
