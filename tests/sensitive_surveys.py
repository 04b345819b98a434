"""Simulated surveys that ask a sensitive question in every way, with each estimator and the truth that it aims at."""

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

import surveyframe as sf

CROSSWISE, FORCED = sf.Crosswise(0.15), sf.ForcedResponse(1 / 6, 1 / 6)
BY_ROW = sf.ForcedResponse(p_yes="~p_yes", p_no=0.1)
ARMS = {0: sf.Mangat(0.8), 1: sf.Mangat(0.2)}
SPLIT = {0: sf.Direct(), 1: FORCED}
PSUS = 40


def surveys(copies, size, seed):
    """`copy` numbers the surveys. People in a PSU are alike, and each has an arm and draws of their own."""
    rng, rows = np.random.default_rng(seed), copies * size
    psu = np.arange(rows) * PSUS // size

    def normal(alike):
        return np.sqrt(alike) * rng.normal(size=copies * PSUS)[psu] + np.sqrt(1 - alike) * rng.normal(size=rows)

    def happens(chance):
        return (rng.random(rows) < chance).astype(np.int64)

    x, treat = normal(0.1), happens(0.5)
    trait = (ndtr(normal(0.05)) < expit(-0.5 + 0.6 * x)).astype(np.int64)
    control, other = (rng.binomial(3, expit(0.2 * x)) for _ in range(2))
    amount, hours = trait * rng.gamma(3, 2, rows), rng.gamma(4, 1, rows)
    attentive, truthful, p_yes = happens(0.8), happens(0.7), rng.uniform(0.05, 0.3, rows)
    forced_yes = happens(np.where(treat, 0.8, 0.2))
    said = FORCED.scramble(trait, seed=rng).to_numpy()
    columns = {
        **{"copy": np.arange(rows) // size, "psu": psu % PSUS, "w": rng.uniform(1, 2, rows), "N": np.full(rows, size)},
        **{"x": x, "group": x > 0, "treat": treat, "trait": trait, "control": control, "amount": amount},
        **{"count": control + treat * trait, "second": other + (1 - treat) * trait, "sum": hours + treat * amount},
        **{"honest_yes": trait * truthful, "lie": np.where(trait, truthful, forced_yes)},
        **{"honest": truthful, "cheat": truthful * (trait | forced_yes)},
        **{"said": said, "split": np.where(treat, said, trait), "p_yes": p_yes},
        "varied": happens(np.where(trait, 0.9, p_yes)),
        "cross": np.where(attentive, CROSSWISE.scramble(trait, seed=rng), happens(0.5)),
        "anchor": np.where(attentive, CROSSWISE.scramble(0 * trait, seed=rng), happens(0.5)),
        "voted": happens(expit(-0.3 + 0.4 * x + 0.8 * trait)),
        "score": x + trait + rng.normal(size=rows),
    }
    return pl.DataFrame(columns)


def _means(*terms):
    return lambda d, **by: sf.svy_mean(d, "~" + " + ".join(f"I(1 * ({term}))" for term in terms), **by)


def _parts(family, scale):
    def truth(d, **by):
        fits = [sf.svy_glm(d, f"{y} ~ x", family=family, **by) for y in ("trait", f"I(control / {scale})")]
        return pl.concat(fits).sort("copy", maintain_order=True) if by else pl.concat(fits)

    return truth


def _lie_detector(d, **by):
    return sf.svy_ratio(d.with_columns(one=1), "~trait + honest_yes", "~one + trait", **by).filter(
        pl.col("term").is_in(["trait/one", "honest_yes/trait"])
    )


def _list(verb, formula, **options):
    return lambda d, **by: verb(d, formula, treat="~treat", **options, **by)


def _with(verb, formula, **options):
    return lambda d, **by: verb(d, formula, **options, **by)


#: Each estimator, and the same figures from the true values.
ESTIMATORS = {
    "list_mean": (_list(sf.list_mean, "~count"), _means("trait")),
    "list_mean, double": (_list(sf.list_mean, "~count + second"), _means("trait")),
    "list_mean, item sum": (_list(sf.list_mean, "~sum"), _means("amount")),
    "list_test": (
        _list(sf.list_test, "~count", items=3),
        _means(*(f"trait == {trait} & control == {count}" for trait in (1, 0) for count in range(4))),
    ),
    "list_glm, ml": (_list(sf.list_glm, "count ~ x", items=3), _parts("binomial", 3)),
    "list_glm, linear": (_list(sf.list_glm, "count ~ x", items=3, method="linear"), _parts("gaussian", 1)),
    "cheaters": (
        _with(sf.rr_compliance, "~cheat", device=ARMS, device_by="~treat"),
        _means("honest_yes", "honest - honest_yes", "1 - honest"),
    ),
    "lie detector": (
        _with(sf.rr_compliance, "~lie", device=ARMS, device_by="~treat", model="lie-detector"),
        _lie_detector,
    ),
    "anchor": (_with(sf.rr_mean, "~cross", device=CROSSWISE, anchor="~anchor"), _means("trait")),
    "rr_mean, by row": (_with(sf.rr_mean, "~varied", device=BY_ROW), _means("trait")),
    "rr_glm, by row": (
        _with(sf.rr_glm, "varied ~ x", device=BY_ROW, family="binomial"),
        _with(sf.svy_glm, "trait ~ x", family="binomial"),
    ),
    "svy_ttest, groups": (_with(sf.svy_ttest, "said ~ group", device=FORCED), _with(sf.svy_ttest, "trait ~ group")),
    "svy_ttest, arms": (_with(sf.svy_ttest, "split ~ treat", device=SPLIT, device_by="~treat"), _means("0 * trait")),
    "hidden(z), binomial": (
        _with(sf.rr_glm, "voted ~ x + hidden(said)", device=FORCED, family="binomial"),
        _with(sf.svy_glm, "voted ~ x + trait", family="binomial"),
    ),
    "hidden(z), gaussian": (
        _with(sf.rr_glm, "score ~ x + hidden(said)", device=FORCED),
        _with(sf.svy_glm, "score ~ x + trait"),
    ),
}


def design_of(data, kind):
    if kind == "census":
        return sf.SurveyDesign(data, strata="~copy", fpc="~N")
    design = sf.SurveyDesign(data, ids="~psu", weights="~w")  # each copy has all the PSUs' numbers
    return design.as_replicates("jk1") if kind == "replicates" else design


def coverage(name, data, kind):
    """For each of the estimator's rows, the share of the surveys whose interval covers; a null does not."""
    estimator, true = ESTIMATORS[name]
    result, copies = estimator(design_of(data, kind), by="~copy"), data["copy"].n_unique()
    truth = true(design_of(data, "census"), **({"by": "~copy"} if kind == "census" else {}))["estimate"].to_numpy()
    low, high = (result[limit].to_numpy().reshape(copies, -1) for limit in ("conf_low", "conf_high"))
    truth = truth.reshape(-1, low.shape[1])
    return ((low <= truth) & (truth <= high)).mean(axis=0)
