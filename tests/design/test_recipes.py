"""The recipes for public surveys, on simulated files with the agencies' column names."""

import numpy as np
import polars as pl
import pyreadstat
import pytest

import surveyframe as sf
from manual import DOCS, run_page
from surveys import assert_same, clustered, households

RECIPES = run_page(DOCS / "recipes.md")


@pytest.mark.parametrize(
    ("recipe", "weight", "prefix", "count", "scale"),
    [
        ("acs_pums", "PWGTP", "PWGTP", 80, 4 / 80),
        ("acs_pums", "PWGTP", "pwgtp", 80, 4 / 80),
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
        ("nhanes", {"SDMVPSU": "psu", "SDMVSTRA": "region", "WTMEC2YR": "w", "SDDSRVYR": 9}),
        ("brfss", {"_PSU": "psu", "_STSTR": "region", "_LLCPWT": "w"}),
        ("ess", {"cntry": pl.lit("NL"), "stratum": "region", "pspwght": "w", "pweight": 1e-4}),
    ],
)
def test_cluster_recipes_give_the_design(recipe, columns):
    design = RECIPES[recipe](households().with_columns(**columns))
    assert_same(sf.svy_total(design, "~income"), sf.svy_total(clustered(), "~income"))


def test_dhs_keeps_strata_of_one_label_apart(tmp_path):
    data = households().select("income", v021="psu", v022=pl.col("region").rank("dense"), v005=pl.col("w") * 1e6)
    labels = {"v022": {code: "urban" if code % 2 else "rural" for code in range(1, 7)}}
    pyreadstat.write_dta(data, tmp_path / "IR.DTA", variable_value_labels=labels)
    assert_same(sf.svy_total(RECIPES["dhs"](tmp_path / "IR.DTA"), "~income"), sf.svy_total(clustered(), "~income"))


def nhanes_weights(cycles):
    frame = pl.DataFrame({"SDDSRVYR": cycles}, schema={"SDDSRVYR": pl.Float64})
    frame = frame.with_columns(SDMVPSU=1, SDMVSTRA="SDDSRVYR", WTMEC2YR=60.0, WTMEC4YR=33.0, WTMECPRP=52.0)
    return RECIPES["nhanes"](frame).weights.to_list()


@pytest.mark.parametrize(
    ("cycles", "weights"),
    [
        ([1], [60]),
        ([12], [60]),
        ([1, 2], [33, 33]),
        ([2, 3], [30, 30]),
        ([1, 2, 3], [33 * 2 / 3, 33 * 2 / 3, 60 / 3]),
        ([9, 66], [60 * 2 / 5.2, 52 * 3.2 / 5.2]),
    ],
)
def test_nhanes_pools_as_nchs_says(cycles, weights):
    assert nhanes_weights(cycles) == pytest.approx(weights)


@pytest.mark.parametrize("cycles", [[10, 12], [66, 12], [10, 66], [1, 3]])
def test_nhanes_refuses_cycles_that_do_not_pool(cycles):
    with pytest.raises(ValueError, match="should not be pooled"):
        nhanes_weights(cycles)


def rubin(estimates, variances):
    return np.mean(estimates), np.sqrt(np.mean(variances) + (1 + 1 / len(estimates)) * np.var(estimates, ddof=1))


def test_nhis_pools_the_imputed_incomes():
    adults = households().select(HHX=pl.int_range(pl.len()), PPSU="psu", PSTRAT="region", WTFA_A="w", POVRATTC_A=0.0)
    ratios = np.random.default_rng(0).uniform(0, 5, (10, adults.height))
    each = [adults.with_columns(IMPNUM_A=k + 1, POVRATTC_A=own, RATCAT_A=1) for k, own in enumerate(ratios)]
    means = pl.concat(sf.svy_mean(clustered().with_columns(y=own), "~y") for own in ratios)
    found = sf.svy_mean(RECIPES["nhis"](adults, pl.concat(each).reverse()), "~POVRATTC_A")
    expected = rubin(means["estimate"].to_numpy(), means["std_error"].to_numpy() ** 2)
    assert found.select("estimate", "std_error").row(0) == pytest.approx(expected)


def test_scf_pools_implicates_with_weights_of_their_own():
    rng, families = np.random.default_rng(0), np.arange(1, 41)
    wealth, weights = rng.lognormal(size=(5, 40)), rng.uniform(9, 11, (5, 40))
    drawn, each = rng.poisson(1, (999, 40)), rng.uniform(45, 55, (999, 40))
    ids = {"yy1": np.tile(families, 5), "y1": (10 * families + np.arange(1, 6)[:, None]).ravel()}
    extract = pl.DataFrame({**ids, "wgt": weights.ravel(), "networth": wealth.ravel()})
    columns = {
        f"{name}{k + 1}": np.where(drawn[k], table[k], np.nan)
        for name, table in {"wt1b": each, "mm": drawn}.items()
        for k in range(999)
    }
    replicates = pl.DataFrame({"yy1": families, **columns}, nan_to_null=True)
    expected = rubin((5 * weights * wealth).sum(axis=1), ((drawn * each) @ wealth.T).var(axis=0, ddof=1))
    found = sf.svy_total(RECIPES["scf"](extract, replicates), "~networth")
    assert found.select("estimate", "std_error").row(0) == pytest.approx(expected)
