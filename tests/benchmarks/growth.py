"""Every verb: how its time and memory grow with ten times the rows, and with ten times the domains."""

from functools import partial

import numpy as np
import polars as pl

import analyses
import samples
import surveyframe as sf
from timing import SMOKE, best_time, detail, heading, peak_bytes, row, shown, sized
from workloads import JOBS

DEVICE = sf.DeviceI(a=[1, 2, 3], b=[0, 5])
WARNER = sf.Warner(0.8)
ARMS = {0: sf.Mangat(0.8), 1: sf.Mangat(0.2)}
MOST_GROWTH = 15
DOMAINS = (2, 20) if SMOKE else (20, 200)


def _weighted(step):
    return lambda d: sf.svy_mean(step(d, samples.margins(d.data)), "~y0")


def _kernel(verb):
    def call(design, **by):
        sampled = design.data.head(max(design.data.height // 100, 1000))
        return verb(sf.SurveyDesign(sampled, population=design.data), "y0 ~ x0", boost=2, **by)

    return call


def _of(verb, formula, **options):
    return lambda design, **by: verb(design, formula, **options, **by)


def _own_mean(frame, weights):
    return frame["y0"].dot(weights) / weights.sum()


#: These take `by=`.
BY_DOMAIN = {
    **{verb.__name__: _of(verb, "~y0") for verb in (sf.svy_mean, sf.svy_total, sf.svy_var, sf.svy_quantile)},
    **{verb.__name__: _of(verb, "~income") for verb in (sf.svy_inequality, sf.svy_lorenz, sf.svy_poverty)},
    **{verb.__name__: _of(verb, "~y0 + y1 + y2") for verb in (sf.svy_corr, sf.svy_alpha)},
    **{verb.__name__: _of(verb, "~race") for verb in (sf.svy_prop, sf.svy_gof)},
    **{verb.__name__: _of(verb, "~age + race") for verb in (sf.svy_table, sf.svy_chisq)},
    **{verb.__name__: _of(verb, "y0 ~ sex") for verb in (sf.svy_ttest, sf.svy_ranktest)},
    **{f"{family} model": partial(analyses.glm, family=family) for family in analyses.RESPONSES},
    "svy_ratio": lambda d, **by: sf.svy_ratio(d, "~y0", "~y1", **by),
    "svy_cdf": _of(sf.svy_cdf, "~y0", at=10),
    "svy_kappa": _of(sf.svy_kappa, "~level0 + level1"),
    "svy_crosstab": _of(sf.svy_crosstab, "~age + race", banner="~sex"),
    "svy_summary": _of(sf.svy_summary, "~y0 + level0"),
    "svy_ivreg": _of(sf.svy_ivreg, "y0 ~ y1 + age | x0 + age"),
    "svy_cox": analyses.cox,
    "svy_km": analyses.kaplan_meier,
    "svy_logrank": _of(sf.svy_logrank, "Surv(time, event) ~ sex"),
    "agg": lambda d, by="sex": analyses.three_together(d, by),
    "overall": lambda d, by="age": analyses.mean(d, by=[by, "sex"], overall=True),
    "plausible values": lambda d, by=None: analyses.plausible_values(d, by),
    "two_phase": lambda d, **by: analyses.mean(analyses.second_phase(d), **by),
    **{
        verb.__name__: _of(verb, "~z", device=DEVICE)
        for verb in (sf.rr_mean, sf.rr_total, sf.rr_compare, sf.rr_var, sf.rr_quantile, sf.rr_posterior)
    },
    "rr_cdf": _of(sf.rr_cdf, "~z", device=DEVICE, at=10),
    "rr_glm": _of(sf.rr_glm, "said ~ x0 + age", device=WARNER, family="binomial"),
    "rr_compliance": _of(sf.rr_compliance, "~said", device=ARMS, device_by="~treat"),
    **{verb.__name__: _of(verb, "~count", treat="~treat", items=3) for verb in (sf.list_mean, sf.list_test)},
    "list_glm": _of(sf.list_glm, "count ~ x0", treat="~treat", items=3),
    **{verb.__name__: _kernel(verb) for verb in (sf.np_total, sf.np_mean)},
}
VERBS = {
    **BY_DOMAIN,
    **{name: lambda d, job=job: job.ours(d, 0) for name, job in JOBS.items() if " by " in name},
    "contrast of two domains": lambda d: sf.svy_contrast(
        sf.svy_mean(d, "~y0", by="~sex", vcov=True), {"gap": "`s00001:y0` - `s00000:y0`"}
    ),
    "Kruskal-Wallis": lambda d: sf.svy_ranktest(d, "y0 ~ age"),
    "regression by 50": lambda d: sf.svy_glm(d, "y0 ~ x0 + age", by="~area"),
    "margins": lambda d: sf.fit_glm(d, "b0 ~ x0 + age", family="binomial").margins("~age"),
    "Table 1": lambda d: sf.svy_summary(d, "~y0 + level0", by="~sex", test=True),
    "`with_replicates`, 20": lambda d: sf.with_replicates(d.as_replicates(replicates=20, seed=1), _own_mean),
    "`post_stratify`, then a mean": _weighted(lambda d, totals: sf.post_stratify(d, "~age", totals=totals["age"])),
    "`rake`, then a mean": _weighted(lambda d, totals: sf.rake(d, "~age + race + sex", totals=totals)),
    "`calibrate`, then a mean": _weighted(
        lambda d, totals: sf.calibrate(d, "~age + x0", totals={"age": totals["age"], "x0": 0})
    ),
    "`trim_weights`, then a mean": _weighted(lambda d, totals: sf.trim_weights(d, upper=70)),
    "`standardize`, then a mean": _weighted(
        lambda d, totals: sf.standardize(d, "~age", over="~sex", shares=totals["age"])
    ),
    "`adjust_nonresponse`, then a mean": _weighted(
        lambda d, totals: sf.adjust_nonresponse(d, "b0 ~ x0", method="propensity")
    ),
    "`draw` by size": lambda d: sf.draw(d.data, 2, method="hartley-rao", size="~w", strata="~stratum", seed=1),
    "`rr_transform`": _of(sf.rr_transform, "~z", device=DEVICE),
    "`np_weights`": _kernel(sf.np_weights),
    "`np_curve`": _kernel(sf.np_curve),
}


def survey(rows):
    frame, rng = analyses.survey(rows), np.random.default_rng(2)
    treat, few, many = rng.integers(0, 2, rows), *(rng.integers(0, count, rows) for count in DOMAINS)
    return frame.with_columns(
        z=DEVICE.scramble(frame["y0"], seed=1),
        said=WARNER.scramble(frame["b0"], seed=2),
        count=pl.col("b0") * treat + rng.binomial(3, 0.5, rows),
        treat=treat,
        few=few,
        many=many,
    )


def cost(verb, frame, **by):
    """Seconds and bytes, with the design built each time."""

    def call():
        verb(samples.clustered(frame), **by)

    return np.array([best_time(call, runs=2), peak_bytes(call)])


def _report(title, costs):
    """`costs` yields each verb's name, with its cost before and after."""
    growth = {}
    for name, before, after in costs:
        growth[name] = after / before
        detail(title, name, f"{after[0] * 1e3:.0f} ms", *(shown(ratio, most=MOST_GROWTH) for ratio in growth[name]))
    cells = []
    for ratios in np.transpose(list(growth.values())):
        worst = [
            (name, ratio) for name, ratio in zip(growth, ratios, strict=True) if ratio >= min(max(ratios), MOST_GROWTH)
        ]
        listed = ", ".join(f"{shown(ratio, most=MOST_GROWTH)} ({name})" for name, ratio in worst)
        cells.append(f"{shown(np.median(ratios))}; {listed}")
    row(title, len(growth), *cells, MOST_GROWTH)
    return np.max(list(growth.values())) <= MOST_GROWTH


def main():
    small, large = survey(sized(100_000)), survey(sized(1_000_000))
    heading("Growth", "from", "workloads", "time: median; worst", "memory: median; worst", "at most")
    rows = ((name, cost(verb, small), cost(verb, large)) for name, verb in VERBS.items())
    domains = ((name, cost(verb, small, by="few"), cost(verb, small, by="many")) for name, verb in BY_DOMAIN.items())
    return all([_report("100,000 rows to a million", rows), _report("20 domains to 200, in 100,000 rows", domains)])
