"""Randomized response and lists: each estimator's time over that of the plain mean or GLM that it resembles, cold."""

import sys
from functools import partial
from pathlib import Path

import surveyframe as sf
from timing import best_times, heading, row, shown, sized

sys.path.insert(0, str(Path(__file__).parent.parent))
from sensitive_surveys import ESTIMATORS, FORCED, surveys

_SCRAMBLER = sf.DeviceI(a=[1, 2, 3, 4], b=[1, 5, 9])
VERBS = {name: verb for name, (verb, _) in ESTIMATORS.items()} | {
    "rr_mean, trait": partial(sf.rr_mean, formula="~said", device=FORCED),
    "rr_mean, amount": partial(sf.rr_mean, formula="~scrambled", device=_SCRAMBLER),
}

_MEAN_BY_ARM = partial(sf.svy_mean, formula="~count", by="~treat")
_LOGISTIC = partial(sf.svy_glm, formula="trait ~ x", family="binomial")
#: What each resembles, and the largest ratio allowed.
PLAIN = {
    "rr_mean, trait": (partial(sf.svy_mean, formula="~said"), 2),
    "rr_mean, amount": (partial(sf.svy_mean, formula="~scrambled"), 2),
    "list_mean": (_MEAN_BY_ARM, 3),
    "list_mean, double": (partial(sf.svy_mean, formula="~count + second", by="~treat"), 3),
    "list_test": (partial(sf.svy_mean, formula="~factor(count)", by="~treat"), 3),
    "list_glm, ml": (_LOGISTIC, 10),
    "list_glm, linear": (partial(sf.svy_glm, formula="count ~ x * treat"), 3),
    "cheaters": (_MEAN_BY_ARM, 3),
    "lie detector": (_MEAN_BY_ARM, 3),
    "anchor": (partial(sf.svy_mean, formula="~cross + anchor"), 3),
    "rr_mean, by row": (partial(sf.svy_mean, formula="~varied"), 3),
    "rr_glm, by row": (_LOGISTIC, 3),
    "svy_ttest, groups": (partial(sf.svy_ttest, formula="said ~ group"), 3),
    "svy_ttest, arms": (partial(sf.svy_ttest, formula="split ~ treat"), 3),
    "hidden(z), binomial": (partial(sf.svy_glm, formula="voted ~ x + said", family="binomial"), 10),
    "hidden(z), gaussian": (partial(sf.svy_glm, formula="score ~ x + said"), 3),
}


def _cold(verb, data):
    return lambda: verb(sf.SurveyDesign(data, ids="~psu", strata="~copy", weights="~w"))


def main():
    heading("Randomized response", "time over the plain verb's, cold", "10,000 rows", "1,000,000 rows", "at most")
    frames, met = [surveys(10, 1000, seed=1), surveys(50, sized(1_000_000) // 50, seed=1)], True
    frames = [data.with_columns(scrambled=_SCRAMBLER.scramble(data["amount"], seed=1)) for data in frames]
    for name, (plain, most) in PLAIN.items():
        times = [best_times(_cold(VERBS[name], data), _cold(plain, data), budget=0.1) for data in frames]
        ratios = [ours / simple for ours, simple in times]
        met &= max(ratios) <= most
        row(name, *(shown(ratio, most=most) for ratio in ratios), most)
    return met
