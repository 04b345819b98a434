"""Influence values against numerical derivatives.

Replicates that each nudge one unit's weights give, by refitting, the variance that its influence values must give.
"""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from follow_ups import NEW_ROWS, TIMES, followed
from surveys import assert_same

STEP = 1e-5
INDICES = ["gini", "theil", "mld", "atkinson", "s80/s20", "palma"]
LATE = "Surv(entry, time, employed)"
BY = {"by": "~sex", "overall": True, "vcov": True, "na_rm": True}
VERBS = {
    "indices": lambda d: sf.svy_inequality(d, "~income + hours + time", measure=INDICES, **BY),
    "atkinson": lambda d: sf.svy_inequality(d, "~income", measure="atkinson", epsilon=2.5, **BY),
    "debts": lambda d: sf.svy_inequality(d, "~I(income - 25)", **BY),
    "lorenz": lambda d: sf.svy_lorenz(d, "~hours + time", at=[0.15, 0.5, 0.9], **BY),
    "poverty": lambda d: sf.svy_poverty(d, "~income", line="~hours", alpha=[0, 0.5, 2], **BY),
    "kappa": lambda d: sf.svy_kappa(d, "~I(visits %% 3) + I(round(hours) %% 4)", **BY),
    "alpha": lambda d: sf.svy_alpha(d, "~income + spend + hours", **BY),
    "km": lambda d: sf.svy_km(d, "Surv(time, employed)", at=TIMES, **BY),
    "km, late entry": lambda d: sf.svy_km(d, LATE, **BY),
    "km, many times": lambda d: sf.svy_km(d, "Surv(hours, employed)", na_rm=True),
    "km, many domains": lambda d: sf.svy_km(d, LATE, by="~region + sex"),
    "cox": lambda d: sf.svy_cox(d, "Surv(time, employed) ~ hours + edu", **BY),
    "cox, late entry": lambda d: sf.svy_cox(
        d, f"{LATE} ~ age + offset(hours / 50) + strata(edu)", ties="breslow", **BY
    ),
    "predicted": lambda d: sf.fit_cox(d, "Surv(time, employed) ~ age + edu").survival(NEW_ROWS, at=TIMES),
    "predicted in strata": lambda d: sf.fit_cox(d, f"{LATE} ~ age + offset(age / 9) + strata(sex)").survival(NEW_ROWS),
}


@pytest.fixture(scope="module")
def designs():
    data = followed().with_columns(unit=pl.int_range(pl.len()) % 25)
    nudged = data["w"].to_numpy()[:, None] * (1 + STEP * (data["unit"].to_numpy()[:, None] == np.arange(25)))
    refitted = sf.SurveyDesign.from_replicates(
        data, weights="w", replicates=nudged, method="other", scale=25 / 24 / STEP**2, mse=True
    )
    return sf.SurveyDesign(data, ids="~unit", weights="~w"), refitted


@pytest.mark.parametrize("verb", VERBS)
def test_influence_values_are_the_derivatives(designs, verb):
    linearized, refitted = map(VERBS[verb], designs)
    assert (linearized["std_error"] > 0).mean() > 0.7
    assert_same(linearized, refitted, ["estimate", "std_error"], tolerance=1e-4)
    if "vcov" in linearized:
        ours, theirs = (result["vcov"].struct.unnest().to_numpy() for result in (linearized, refitted))
        np.testing.assert_array_less(np.abs(ours - theirs), 1e-4 * np.sqrt(np.outer(*[ours.diagonal()] * 2)) + 1e-15)
