"""The size of the models' tests and the coverage of their intervals, on 60 PSUs in 10 strata.

Predictors and errors are both correlated within PSUs, and the weights vary threefold. `g` has no effect. The true
values are the fit to one sample of 100,000 PSUs. Usage: python model_coverage.py [RUNS]
"""

import sys

import numpy as np
import polars as pl
from scipy import special, stats

import surveyframe as sf

SIZE = 12
MODELS = {
    "logistic": lambda design: sf.fit_glm(design, "yes ~ x + g", family="binomial"),
    "ordinal": lambda design: sf.fit_glm(design, "grade ~ x + g", family="ordinal"),
    "multinomial": lambda design: sf.fit_glm(design, "choice ~ x + g", family="multinomial"),
    "negative binomial": lambda design: sf.fit_glm(design, "count ~ x + g", family="negative-binomial"),
    "instrumented": lambda design: sf.fit_ivreg(design, "amount ~ x + g | z + g"),
}
INTERVALS = {
    "coefficients": lambda fit: fit.tidy(),
    "predict": lambda fit: fit.predict(pl.DataFrame({"x": [-1, 1], "g": ["a", "b"]})),
    "margins": lambda fit: fit.margins("~g"),
    "effects": lambda fit: fit.effects("~x + g"),
    "curve": lambda fit: fit.curve("~x", at=1, reference=0),
    "subgroups": lambda fit: fit.subgroups("~x", by="~half"),
}


def sample(rng, psus=60):
    psu = np.repeat(np.arange(psus), SIZE)

    def normal():
        return np.sqrt(0.2) * rng.normal(size=psus)[psu] + np.sqrt(0.8) * rng.normal(size=len(psu))

    z, confounder, uniform = normal(), normal(), special.ndtr(normal())
    x = 0.8 * z + 0.6 * confounder
    latent, odds = x / 2 + special.logit(uniform), np.exp([0 * x, x / 2, 0.3 - x / 2])
    columns = {
        "stratum": psu // 6,
        "psu": psu,
        "w": rng.uniform(1, 3, len(psu)),
        "z": z,
        "x": x,
        "g": np.array(list("abc"))[np.digitize(normal(), [-0.4, 0.4])],
        "half": normal() > 0,
        "yes": latent > 0.5,
        "grade": np.digitize(latent, [-1, 0, 1]),
        "choice": (uniform > np.cumsum(odds / odds.sum(axis=0), axis=0)[:2]).sum(axis=0),
        "count": stats.poisson.ppf(uniform, np.exp(0.5 + x / 3) * rng.gamma(2, 0.5, len(psu))),
        "amount": x + confounder + normal(),
    }
    return sf.SurveyDesign(pl.DataFrame(columns), ids="psu", strata="stratum", weights="w")


def one_run(fit, truth):
    found = {name: ask(fit) for name, ask in INTERVALS.items()}
    hits = {name: ((own["conf_low"] <= truth[name]) & (truth[name] <= own["conf_high"])) for name, own in found.items()}
    p_values = {"Wald": fit.test("~g")["p_value"], "interaction": found["subgroups"]["p_interaction"].head(1)}
    if fit.glance()["deviance"].item() is not None:
        p_values["likelihood ratio"] = fit.test("~g", method="lrt")["p_value"]
    return {**hits, **{name: own < 0.05 for name, own in p_values.items()}}


def span(runs):
    """The least and the greatest percentage among the result's rows."""
    low, high = (f"{100 * pick(np.mean(runs, axis=0)):.1f}" for pick in (np.min, np.max))
    return low if low == high else f"{low}-{high}"


def main(runs):
    rng, columns = np.random.default_rng(2027), [*INTERVALS, "Wald", "likelihood ratio", "interaction"]
    population, designs = sample(rng, 100_000), [sample(rng) for _ in range(runs)]
    print("| model |", " | ".join(columns), "|\n" + "| --- " * (len(columns) + 1) + "|")
    for model, fit in MODELS.items():
        whole = fit(population)
        truth = {name: ask(whole)["estimate"] for name, ask in INTERVALS.items()}
        results = [one_run(fit(design), truth) for design in designs]
        cells = [span([run[name].to_numpy() for run in results]) if name in results[0] else "" for name in columns]
        print(f"| {model} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
