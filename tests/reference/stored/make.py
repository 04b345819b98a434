"""Store designs and their figures in the format of release 0.1.0. Run it with that release (5838b74), and no later."""

import json
from pathlib import Path

import polars as pl

import surveyframe as sf

HERE = Path(__file__).parent


def figures(design):
    results = {
        "mean": sf.svy_mean(design, "~income + edu", by="~sex"),
        "total": sf.svy_total(design, "~income"),
        "median": sf.svy_quantile(design, "~income"),
        "model": sf.svy_glm(design, "income ~ age"),
        "hidden": sf.rr_mean(design, "~employed", device=sf.Warner(0.8)),
    }
    return {name: result.select("estimate", "std_error", "df", "n").rows() for name, result in results.items()}


def designs():
    data = pl.read_csv(HERE.parent / "households.csv").filter(pl.col("ssu") == 1, pl.col("region") < "r3")
    data = data.select("region", "psu", "N1", "w", "age", "edu", "sex", "income", "employed", "responded")
    design = sf.SurveyDesign(data, ids="~psu", strata="~region", weights="~w", fpc="~N1")
    adjusted = sf.rake(sf.adjust_nonresponse(design, "responded ~ 1"), "~sex", totals={"sex": {"f": 500, "m": 400}})
    clashing = design.with_columns(weight=1, replicate_1=2, sampling_fraction=0.5).filter("~age > 20")
    return {
        "jackknife": adjusted.as_replicates("jkn"),
        "bootstrap": clashing.as_replicates("bootstrap", replicates=8, mse=True, seed=1),
    }


if __name__ == "__main__":
    stored = {}
    for name, design in designs().items():
        design.to_frame().write_csv(HERE / f"{name}.csv")
        reopened = sf.SurveyDesign.from_replicates(pl.read_csv(HERE / f"{name}.csv"), **design.replicate_spec)
        stored[name] = {"spec": design.replicate_spec, "figures": figures(reopened)}
    (HERE / "designs.json").write_text(json.dumps(stored) + "\n", encoding="utf-8")
