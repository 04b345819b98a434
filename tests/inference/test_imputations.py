"""Pooling over imputations, against Rubin's rules applied by hand to each imputation's own result."""

from functools import cache

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy import stats

import surveyframe as sf
from surveys import CLUSTERS, DESIGNS, assert_clean, assert_same, clustered, households

COUNT = 4


@cache
def people():
    return households().with_row_index("id")


@cache
def frames():
    rng, size = np.random.default_rng(5), people().height
    return [
        people().select(
            "id",
            hours=pl.col("hours").fill_null(pl.Series(rng.normal(35, 8, size))),
            keen=pl.col("age") + rng.normal(0, 5, size) > 45,
        )
        for _ in range(COUNT)
    ]


def imputed(design=None):
    return (design or clustered(people())).with_imputations(frames(), on="id")


def by_hand(results):
    q, u, v = (np.array([result[name].to_numpy() for result in results]) for name in ("estimate", "std_error", "df"))
    between = (1 + 1 / COUNT) * q.var(axis=0, ddof=1)
    total, v = (u**2).mean(axis=0) + between, v.mean(axis=0)
    share = between / total
    df = 1 / (share**2 / (COUNT - 1) + (v + 3) / ((v + 1) * v * (1 - share)))
    r = share / (1 - share)
    margin = stats.t.ppf(0.975, df) * np.sqrt(total)
    fmi = (r + 2 / (df + 3)) / (r + 1)
    pooled = {"estimate": q.mean(axis=0), "std_error": np.sqrt(total), "df": df, "fmi": fmi}
    return pl.DataFrame({**pooled, "conf_low": q.mean(axis=0) - margin})


@pytest.mark.parametrize("name", [*DESIGNS, "lazy"])
@pytest.mark.parametrize(
    "call",
    [
        lambda d: sf.svy_mean(d, "hours", by="sex", overall=True),
        lambda d: sf.svy_total(d.filter("keen"), "income"),
        lambda d: sf.svy_quantile(d.with_columns(x=pl.col("hours") + pl.col("keen")), "x", by="keen"),
        lambda d: sf.svy_ttest(d, "hours ~ keen"),
    ],
    ids=["mean", "filtered total", "median", "t test"],
)
def test_rubin_s_rules(name, call):
    design = clustered(people().lazy()) if name == "lazy" else DESIGNS[name](people())
    want = by_hand([call(design.select(cs.exclude("hours")).join(frame, on="id")) for frame in frames()])
    assert_same(call(imputed(design)), want, want.columns, tolerance=1e-8)


def test_the_three_forms_agree():
    design, want = clustered(people()), sf.svy_mean(imputed(), "hours", by="keen")
    stacked = pl.concat(frame.with_columns(m=pl.lit(k)) for k, frame in enumerate(frames(), start=1))
    wide = design.with_columns(
        frame[name].alias(f"{name}{k}") for k, frame in enumerate(frames()) for name in ("hours", "keen")
    )
    for other in (
        design.with_imputations([frame.drop("id").to_pandas() for frame in frames()]),
        design.with_imputations(stacked.sample(fraction=1, shuffle=True, seed=1), index="m", on="id"),
        wide.with_imputations({"hours": "^hours[0-9]$", "keen": cs.starts_with("keen")}),
        wide.with_imputations({"hours": "^hours[0-9]$"}).with_imputations(
            [frame["keen"].to_frame() for frame in frames()]
        ),
    ):
        assert_same(sf.svy_mean(other, "hours", by="keen"), want)


@pytest.mark.parametrize(
    "call",
    [
        lambda d: sf.svy_mean(d, "~income + edu", by="sex", deff=True, interval="skew"),
        lambda d: sf.svy_quantile(d, "income"),
        lambda d: sf.svy_prop(d.as_replicates(), "employed"),
        lambda d: sf.svy_chisq(d, "~edu + sex"),
        lambda d: sf.svy_ranktest(d, "income ~ edu"),
        lambda d: sf.rr_mean(d, "employed", device=sf.Warner(0.9)),
    ],
)
def test_what_is_not_imputed_has_the_plain_result(call):
    got, want = call(imputed()), call(clustered(people()))
    assert_same(got, want, want.columns, tolerance=1e-13)
    assert "fmi" not in got or (got["fmi"] == 0).all()


def test_weighting_on_an_imputed_column_is_done_in_each_imputation():
    design = sf.post_stratify(imputed(), "keen", totals={True: 4000, False: 2000})
    result = sf.svy_total(design, "keen")
    assert result.select("estimate", "std_error").row(0) == pytest.approx((4000, 0), abs=1e-6)


def test_what_some_imputations_lack():
    values = [["b", "b", "c", "c"], ["a", "b", "c", "c"], ["b", "b", "c", "d"]]
    design = sf.SurveyDesign(pl.DataFrame({"y": [3.0, 5, 7, 9]}))
    design = design.with_imputations([pl.DataFrame({"g": own}) for own in values])
    shares = [
        ("a", pytest.approx(1 / 12), 4),
        ("b", pytest.approx(5 / 12), 4),
        ("c", pytest.approx(5 / 12), 4),
        ("d", pytest.approx(1 / 12), 4),
    ]
    assert sf.svy_mean(design, "g").select("level", "estimate", "n").rows() == shares
    assert design.group_by("g").agg(sf.prop())["prop"].to_list() == [share for _, share, _ in shares]
    totals = sf.svy_total(design, "y", by="g", overall=True, vcov=True)
    assert totals["estimate"].to_list() == pytest.approx([24, 1, 7, 13, 3])
    assert totals["vcov"].struct.unnest().to_numpy()[1:, 1:].sum() == pytest.approx(totals["std_error"][0] ** 2)
    means = sf.svy_mean(design, "y", by="g")
    assert means["estimate"].is_null().to_list() == [True, False, False, True]
    assert "some imputations" in means["note"][0]
    assert_clean(means)


def test_levels_keep_their_own_order():
    design = sf.SurveyDesign(pl.DataFrame({"k": range(3)}))
    design = design.with_imputations([pl.DataFrame({"x": own}) for own in ([100, 9, 9], [10, 9, 100])])
    assert sf.svy_mean(design, "~factor(x)")["level"].to_list() == ["9", "10", "100"]
    assert sf.svy_total(design, "k", by="x")["x"].to_list() == [9, 10, 100]


def test_arithmetic_works_on_the_pooled_estimates_and_covariance():
    result = imputed().group_by("keen").agg(x=sf.mean("hours") / sf.mean("income"), vartype=["se", "df"])
    means = sf.svy_mean(imputed(), "~hours + income", by="keen", vcov=True)
    want = sf.svy_contrast(means, {keen: f"`{keen}:hours` / `{keen}:income`" for keen in ("false", "true")})
    np.testing.assert_allclose(
        result.drop("keen").to_numpy(), want["estimate", "std_error", "df"].to_numpy(), rtol=1e-8
    )


def test_d2():
    design = clustered(people())
    x = np.array(
        [sf.svy_chisq(design.join(f, on="id"), "~keen + edu", statistic="Chisq")["statistic"][0] for f in frames()]
    )
    r = (1 + 1 / COUNT) * np.sqrt(x).var(ddof=1)
    statistic = max(x.mean() / 2 - r * (COUNT + 1) / (COUNT - 1), 0) / (1 + r)
    df = 2 ** (-3 / COUNT) * (COUNT - 1) * (1 + 1 / r) ** 2
    got = sf.svy_chisq(imputed(), "~keen + edu", statistic="Chisq").select("statistic", "df_denom", "p_value").row(0)
    assert got == pytest.approx((statistic, df, stats.f.sf(statistic, 2, df)))


def test_proper_imputation_covers_and_tests_hold_their_size():
    """Each copy is a sample of 150 with 30% of y missing at random, imputed by the approximate Bayesian bootstrap."""
    rng, copies, n, seen = np.random.default_rng(2), 1500, 150, 105
    y, rows = rng.normal(size=(copies, n)), np.arange(copies)[:, None]

    def completed():
        donors = y[rows, rng.integers(0, seen, (copies, seen))]
        return pl.DataFrame(
            {"y": np.hstack([y[:, :seen], donors[rows, rng.integers(0, seen, (copies, n - seen))]]).ravel()}
        )

    design = sf.SurveyDesign(pl.DataFrame({"copy": np.repeat(np.arange(copies), n)}), strata="copy")
    design = design.with_imputations([completed() for _ in range(10)])
    means = sf.svy_mean(design, "y", by="copy")
    assert 0.93 < ((means["conf_low"] < 0) & (means["conf_high"] > 0)).mean() < 0.97
    assert 0.03 < (sf.svy_ttest(design, "y ~ 1", by="copy")["p_value"] < 0.05).mean() < 0.07


def test_rows_come_with_their_imputation_s_number():
    design = imputed().filter("keen")
    sizes = [frame["keen"].sum() for frame in frames()]
    for rows in (design.data, design.to_frame(), sf.rr_transform(design, "hours", device=sf.Direct())):
        assert rows["imputation"].to_list() == np.repeat(np.arange(1, COUNT + 1), sizes).tolist()
    assert design.weights.equals(design.data["w"], check_names=False)


def stacked_with_the_original():
    parts = [people().select("id", "hours"), *(frame.drop("keen") for frame in frames())]
    return pl.concat(part.with_columns(m=pl.lit(k)) for k, part in enumerate(parts))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda: {"imputations": {"a": ["age", "w"], "b": ["age", "w", "p"]}}, "'a' has 2, 'b' has 3"),
        (lambda: {"imputations": frames()[:1]}, "two or more"),
        (lambda: {"imputations": frames()[0]}, "index="),
        (lambda: {"imputations": [frames()[0], frames()[1].head(9)]}, "Imputation 2 has 9 rows"),
        (lambda: {"imputations": [frames()[0], frames()[1].slice(1)], "on": "id"}, "Imputation 2 lacks"),
        (lambda: {"imputations": [frames()[0], frames()[1].drop("keen")]}, "only some have 'keen'"),
        (lambda: {"imputations": [people(), people().reverse()]}, "name their key with on="),
        (lambda: {"imputations": stacked_with_the_original(), "index": "m", "on": "id"}, "before imputation"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(sf.SurveyError, match=words):
        sf.SurveyDesign(people(), **CLUSTERS).with_imputations(**arguments())
