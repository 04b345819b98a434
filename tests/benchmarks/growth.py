"""Every verb at a million rows: its cost beside a plain mean's, and how that grew from a tenth of the rows."""

import tracemalloc

import samples
import surveyframe as sf
from timing import best_time, heading, row
from workloads import JOBS

DEVICE = sf.DeviceI(a=[1, 2, 3], b=[0, 5])
WARNER = sf.Warner(0.8)
MOST_GROWTH = 15


def _weighted(step):
    return lambda d: sf.svy_mean(step(d, samples.margins(d.data)), "~y0")


def _kernel(verb):
    return lambda d: verb(sf.SurveyDesign(d.data.head(d.data.height // 100), population=d.data), "y0 ~ x0", boost=2)


def _own_mean(frame, weights):
    return frame["y0"].dot(weights) / weights.sum()


VERBS = {
    **{name: lambda d, job=job: job.ours(d, 0) for name, job in JOBS.items() if name != "200 means"},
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
    "`rr_mean`": lambda d: sf.rr_mean(d, "~z", device=DEVICE),
    "`rr_total`": lambda d: sf.rr_total(d, "~z", device=DEVICE),
    "`rr_compare`": lambda d: sf.rr_compare(d, "~z", device=DEVICE),
    "`rr_transform`": lambda d: sf.rr_transform(d, "~z", device=DEVICE),
    "`rr_var`": lambda d: sf.rr_var(d, "~z", device=DEVICE),
    "`rr_cdf`": lambda d: sf.rr_cdf(d, "~z", device=DEVICE, at=10),
    "`rr_quantile`": lambda d: sf.rr_quantile(d, "~z", device=DEVICE),
    "`rr_posterior`": lambda d: sf.rr_posterior(d, "~z", device=DEVICE),
    "`rr_glm`, logistic": lambda d: sf.rr_glm(d, "said ~ x0 + age", device=WARNER, family="binomial"),
    "`np_total`, 1% sampled": _kernel(sf.np_total),
    "`np_weights`, 1% sampled": _kernel(sf.np_weights),
    "`np_curve`, 1% sampled": _kernel(sf.np_curve),
}


def cost(verb, frame):
    """Seconds, and the peak of numpy's and Python's memory, with the design built each time."""
    seconds = best_time(lambda: verb(samples.clustered(frame)))
    tracemalloc.start()
    verb(samples.clustered(frame))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main():
    frames = [samples.survey(rows) for rows in (100_000, 1_000_000)]
    frames = [f.with_columns(z=DEVICE.scramble(f["y0"], seed=1), said=WARNER.scramble(f["b0"], seed=2)) for f in frames]
    heading("Growth from 100,000 rows to a million", "workload", "time, in plain means", "growth in time", "in memory")
    met, plain = True, cost(VERBS["mean"], frames[1])[0]
    for name, verb in VERBS.items():
        small, large = (cost(verb, frame) for frame in frames)
        growth = [after / before for before, after in zip(small, large, strict=True)]
        met &= max(growth) <= MOST_GROWTH
        row(
            name,
            f"{large[0] / plain:.1f}",
            *(f"{g:.1f}" if g <= MOST_GROWTH else f"**{g:.1f} (at most 15)**" for g in growth),
        )
    return met
