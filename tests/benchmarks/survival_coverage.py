"""Coverage and size of the survival, inequality and agreement verbs, in 1,000 samples of 60 PSUs each.

Run it by itself. The samples are strata and domains of one design, so most verbs need one call for all.
"""

import numpy as np
import polars as pl

import surveyframe as sf
from timing import heading, row

RUNS, STRATA, PSUS, PEOPLE = 1_000, 15, 4, 15
LOG_HAZARD_RATIO = 0.5
INDICES = ["gini", "theil", "mld", "atkinson", "s80/s20", "palma"]


def people(psus, size, seed):
    """Outcomes that are alike within PSUs. The hazard is 1 at x = 0, and x multiplies it exactly."""
    from scipy.special import ndtr

    rng, rows = np.random.default_rng(seed), psus * size
    psu = np.arange(rows) // size

    def normal(shared=0.1):
        return np.sqrt(shared) * rng.normal(size=psus)[psu] + np.sqrt(1 - shared) * rng.normal(size=rows)

    x, trait, censored = normal(), normal(), rng.uniform(0, 3, rows)
    time = -np.log(ndtr(normal())) / np.exp(LOG_HAZARD_RATIO * x)
    return pl.DataFrame(
        {
            **{"run": psu // (STRATA * PSUS), "stratum": psu // PSUS, "psu": psu, "w": rng.uniform(1, 3, rows)},
            **{"x": x, "time": np.minimum(time, censored), "event": time < censored},
            **{"group": np.digitize(normal(), [-0.43, 0.43]), "income": np.exp(0.7 * normal())},
            **{f"item{index}": trait + normal() for index in range(3)},
        }
    )


def design_of(frame):
    return sf.SurveyDesign(frame, ids="~psu", strata="~stratum", weights="~w")


ESTIMATES = {
    **{name: lambda d, name=name, **by: sf.svy_inequality(d, "~income", measure=name, **by) for name in INDICES},
    **{
        f"{name}, log sd 1": lambda d, name=name, **by: sf.svy_inequality(d, "~I(income^(1 / 0.7))", measure=name, **by)
        for name in INDICES
    },
    "Lorenz at 0.5": lambda d, **by: sf.svy_lorenz(d, "~income", at=0.5, **by),
    "poverty gap": lambda d, **by: sf.svy_poverty(d, "~income", line=0.6, alpha=1, **by),
    "kappa": lambda d, **by: sf.svy_kappa(d, "~I(item0 > 0) + I(item1 > 0)", **by),
    "alpha": lambda d, **by: sf.svy_alpha(d, "~item0 + item1 + item2", **by),
    **{f"Kaplan-Meier at {t}": lambda d, t=t, **by: sf.svy_km(d, "Surv(time, event)", at=t, **by) for t in (0.05, 2)},
    "Cox coefficient": lambda d, **by: sf.svy_cox(d, "Surv(time, event) ~ x", **by),
}
TESTS = {
    "goodness of fit": lambda d, **by: sf.svy_gof(d, "~group", **by),
    "log-rank, 2 groups": lambda d, **by: sf.svy_logrank(d, "Surv(time, event) ~ I(group > 0)", **by),
    "log-rank, 3 groups": lambda d, **by: sf.svy_logrank(d, "Surv(time, event) ~ group", **by),
}


def covers(result, truth):
    return result.select(pl.lit(truth).is_between(pl.col("conf_low"), pl.col("conf_high")).fill_null(False)).to_series()


def one_sample(design, relative_poverty):
    """What cannot be had by domain."""
    fit = sf.fit_cox(design, "Surv(time, event) ~ x + factor(group)")
    curve = fit.survival(pl.DataFrame({"x": [1.0], "group": [0]}), at=0.5)
    proportional, jackknife = fit.test_proportional()["p_value"], design.as_replicates("jkn")
    return {
        "covers: Cox's predicted survival": covers(curve, np.exp(-0.5 * np.exp(LOG_HAZARD_RATIO)))[0],
        "covers: relative poverty": covers(sf.svy_poverty(design, "~income"), relative_poverty)[0],
        "covers: relative poverty, jackknife": covers(sf.svy_poverty(jackknife, "~income"), relative_poverty)[0],
        "rejects: Cox term, Wald": fit.test("~factor(group)")["p_value"][0] < 0.05,
        "rejects: Cox term, likelihood ratio": fit.test("~factor(group)", method="lrt")["p_value"][0] < 0.05,
        "rejects: proportional hazards, one term": proportional[0] < 0.05,
        "rejects: proportional hazards, all": proportional[-1] < 0.05,
    }


def main():
    frame, population = people(RUNS * STRATA * PSUS, PEOPLE, 1), sf.SurveyDesign(people(2_000_000, 1, 2))
    design = design_of(frame)
    heading("Percent of 95% intervals that cover, and of 5% tests that reject", "figure", "percent")
    for name, verb in ESTIMATES.items():
        row(f"covers: {name}", f"{100 * covers(verb(design, by='~run'), verb(population)['estimate'][0]).mean():.1f}")
    for name, verb in TESTS.items():
        row(f"rejects: {name}", f"{100 * (verb(design, by='~run')['p_value'] < 0.05).mean():.1f}")
    relative = sf.svy_poverty(population, "~income")["estimate"][0]
    for shares in pl.DataFrame([one_sample(design_of(run), relative) for run in frame.partition_by("run")]).mean():
        row(shares.name, f"{100 * shares[0]:.1f}")


if __name__ == "__main__":
    main()
