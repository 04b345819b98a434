"""The recipes for public surveys, on simulated files with the agencies' column names."""

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from manual import DOCS, run_page
from surveys import assert_same, clustered, households

RECIPES = run_page(DOCS / "recipes.md")


@pytest.mark.parametrize(
    ("recipe", "weight", "prefix", "count", "scale"),
    [
        ("acs_pums", "PWGTP", "PWGTP", 80, 4 / 80),
        ("cps_asec", "PWWGT0", "PWWGT", 160, 4 / 160),
        ("pisa", "W_FSTUWT", "W_FSTURWT", 80, 1 / 20),
    ],
)
def test_replicate_recipes_follow_the_published_formula(recipe, weight, prefix, count, scale):
    y, w = households()["income"].to_numpy(), households()["w"].to_numpy()
    replicates = w * np.random.default_rng(0).choice([0.3, 1, 1.7], (count, len(w)))
    data = pl.DataFrame({"y": y, weight: w, **{f"{prefix}{i + 1}": column for i, column in enumerate(replicates)}})
    expected = np.sqrt(scale * ((replicates @ y - w @ y) ** 2).sum())
    assert sf.svy_total(RECIPES[recipe](data), "~y")["std_error"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("recipe", "columns"),
    [
        ("nhanes", {"SDMVPSU": "psu", "SDMVSTRA": "region", "WTMEC2YR": "w"}),
        ("brfss", {"_PSU": "psu", "_STSTR": "region", "_LLCPWT": "w"}),
        ("dhs", {"v021": "psu", "v022": "region", "v005": pl.col("w") * 1e6}),
        ("ess", {"cntry": pl.lit("NL"), "stratum": "region", "pspwght": "w", "pweight": 1e-4}),
    ],
)
def test_cluster_recipes_give_the_design(recipe, columns):
    design = RECIPES[recipe](households().with_columns(**columns))
    assert_same(sf.svy_total(design, "~income"), sf.svy_total(clustered(), "~income"))
