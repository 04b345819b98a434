"""Sensitive questions: each estimator's time over that of the plain mean or GLM that it resembles."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import surveyframe as sf
from timing import heading, row

sys.path.insert(0, str(Path(__file__).parent.parent))
from sensitive_surveys import ESTIMATORS, surveys

_MEAN_BY_ARM = partial(sf.svy_mean, formula="~count", by="~treat")
_LOGISTIC = partial(sf.svy_glm, formula="trait ~ x", family="binomial")
#: What each resembles, and the largest ratio allowed.
PLAIN = {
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


def _seconds(verb, data) -> float:
    start = time.process_time()
    verb(sf.SurveyDesign(data, ids="~psu", strata="~copy", weights="~w"))
    return time.process_time() - start


def ratios(name: str, samples) -> Iterator[float]:
    """The least CPU times of calls that take turns, each with a new design."""
    for data, runs in samples:
        times = [[_seconds(verb, data) for verb in (ESTIMATORS[name][0], PLAIN[name][0])] for _ in range(runs)]
        yield min(pair[0] for pair in times) / min(pair[1] for pair in times)


def main() -> bool:
    heading("Sensitive questions", "time over the plain verb's", "10,000 rows", "1M rows", "at most", "met")
    samples, met = [(surveys(10, 1000, seed=1), 30), (surveys(50, 20_000, seed=1), 5)], []
    for name, (_, most) in PLAIN.items():
        found = list(ratios(name, samples))
        met.append(max(found) <= most)
        row(name, *(f"{ratio:.1f}" for ratio in found), most, "yes" if met[-1] else "no")
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
