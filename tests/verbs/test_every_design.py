"""Every verb runs on every kind of design: plain, filtered and by domain."""

import polars as pl
import pytest

import surveyframe as sf
from surveys import DESIGNS, assert_clean, assert_same, households

DEVICE = sf.DeviceI(a=[1, 2], b=[0, 10])
WARNER = sf.Warner(0.9)
ARMS = {0: sf.Mangat(0.2), 1: sf.Mangat(0.8)}


def weighted_mean(frame, weights):
    return frame["income"].dot(weights) / weights.sum()


def kernel(verb):
    def call(design, **by):
        cluster = "~psu" if design.summary()["psus"].item() is None else None  # supplied replicates hide them
        frame = pl.concat(pl.concat([households().filter(sex=sex)] * 40).head(design.data[sex][0]) for sex in "fm")
        return verb(design, "income ~ age", bandwidth=8, boost=1, population=frame, cluster=cluster, **by)

    return call


VERBS = {
    "svy_mean": lambda d, **by: sf.svy_mean(d, "~income + edu + hours", na_rm=True, deff="replace", **by),
    "svy_total": lambda d, **by: sf.svy_total(d, "~income + employed", interval="skew", **by),
    "svy_ratio": lambda d, **by: sf.svy_ratio(d, "~spend", "~income", **by),
    "svy_var": lambda d, **by: sf.svy_var(d, "~income", **by),
    "svy_corr": lambda d, **by: sf.svy_corr(d, "~income + spend + age", **by),
    "svy_prop": lambda d, **by: sf.svy_prop(d, "~employed + edu", **by),
    "svy_quantile": lambda d, **by: sf.svy_quantile(d, "~income", q=[0.4, 0.6], **by),
    "svy_cdf": lambda d, **by: sf.svy_cdf(d, "~age", at=[35, 60], **by),
    "svy_table": lambda d, **by: sf.svy_table(d, "~edu + employed", normalize="employed", **by),
    "svy_chisq": lambda d, **by: sf.svy_chisq(d, "~edu + employed", **by),
    "svy_ttest": lambda d, **by: sf.svy_ttest(d, "income ~ employed", **by),
    "svy_ranktest": lambda d, **by: sf.svy_ranktest(d, "income ~ edu", **by),
    "svy_glm": lambda d, **by: sf.svy_glm(d, "employed ~ age", family="binomial", **by),
    "svy_inequality": lambda d, **by: sf.svy_inequality(d, "~income", measure=["gini", "theil", "palma"], **by),
    "svy_lorenz": lambda d, **by: sf.svy_lorenz(d, "~hours", at=[0.3, 0.8], na_rm=True, **by),
    "svy_poverty": lambda d, **by: sf.svy_poverty(d, "~income", line=30, alpha=[0, 1], **by),
    "svy_gof": lambda d, **by: sf.svy_gof(d, "~employed", p={True: 0.6, False: 0.4}, **by),
    "svy_kappa": lambda d, **by: sf.svy_kappa(d, "~employed + I(age < 50)", **by),
    "svy_alpha": lambda d, **by: sf.svy_alpha(d, "~income + spend + age", **by),
    "svy_km": lambda d, **by: sf.svy_km(d, "Surv(age, employed)", at=[30, 50], **by),
    "svy_logrank": lambda d, **by: sf.svy_logrank(d, "Surv(age, employed) ~ edu", **by),
    "svy_cox": lambda d, **by: sf.svy_cox(d, "Surv(age, employed) ~ hours + strata(edu)", **by),
    "svy_crosstab": lambda d, **by: sf.svy_crosstab(d, "~income + employed", banner="~edu", **by),
    "svy_summary": lambda d, **by: sf.svy_summary(d, "~hours + edu", **by),
    "with_replicates": lambda d, **by: sf.with_replicates(
        d.as_replicates(replicates=20, seed=1) if d.summary()["replicates"].item() is None else d, weighted_mean, **by
    ),
    "rr_mean": lambda d, **by: sf.rr_mean(d, "~said", device=WARNER, **by),
    "rr_total": lambda d, **by: sf.rr_total(d, "~z", device=DEVICE, **by),
    "rr_compare": lambda d, **by: sf.rr_compare(d, "~z", device=DEVICE, **by),
    "rr_var": lambda d, **by: sf.rr_var(d, "~z", device=DEVICE, **by),
    "rr_cdf": lambda d, **by: sf.rr_cdf(d, "~z", device=DEVICE, at=40, **by),
    "rr_quantile": lambda d, **by: sf.rr_quantile(d, "~z", device=DEVICE, **by),
    "rr_glm": lambda d, **by: sf.rr_glm(d, "said ~ age", device=WARNER, family="binomial", **by),
    "rr_mean by row": lambda d, **by: sf.rr_mean(d, "~said", device=sf.Warner("~I(0.8 + age / 500)"), **by),
    "rr_mean with an anchor": lambda d, **by: sf.rr_mean(d, "~said", device=WARNER, anchor="~anchor", **by),
    "t test under a device": lambda d, **by: sf.svy_ttest(d, "z ~ employed", device=DEVICE, **by),
    "rr_glm on a trait": lambda d, **by: sf.rr_glm(
        d, "I(income > 38) ~ hidden(said)", device=WARNER, family="binomial", **by
    ),
    "linear rr_glm on a trait": lambda d, **by: sf.rr_glm(d, "income ~ age + hidden(said)", device=WARNER, **by),
    "rr_compliance": lambda d, **by: sf.rr_compliance(d, "~said", device=ARMS, device_by="~treat", **by),
    "list_mean": lambda d, **by: sf.list_mean(d, "~listed", treat="~treat", **by),
    "list_test": lambda d, **by: sf.list_test(d, "~listed", treat="~treat", items=1, **by),
    "list_glm": lambda d, **by: sf.list_glm(d, "listed ~ 1", treat="~treat", items=1, **by),
    "linear list_glm": lambda d, **by: sf.list_glm(d, "listed ~ age", treat="~treat", method="linear", **by),
    "np_total": kernel(sf.np_total),
    "np_mean": kernel(sf.np_mean),
}


def answered(data):
    row = pl.int_range(pl.len())
    return data.with_columns(
        z=DEVICE.scramble(data["income"], seed=1),
        said=WARNER.scramble(data["employed"], seed=2),
        anchor=WARNER.scramble([0] * data.height, seed=3),
        treat=row % 2,
        listed=row // 2 % 2 + row % 2 * (pl.col("age") < 45),
    )


@pytest.fixture(scope="module", params=[*DESIGNS, "lazy"])
def design(request):
    data = answered(households())
    made = DESIGNS["clustered"](data.lazy()) if request.param == "lazy" else DESIGNS[request.param](data)
    sizes = sf.svy_total(made, "~sex")["estimate"].round().cast(int)  # of the kernel verbs' population
    return made.with_columns(f=sizes[0], m=sizes[1])


@pytest.mark.parametrize("verb", VERBS)
def test_a_domain_is_the_same_filtered_or_by(design, verb):
    call = VERBS[verb]
    plain, filtered, by = call(design), call(design.filter(pl.col("sex") == "m")), call(design, by="~sex")
    for result in (plain, filtered, by):
        assert_clean(result)
        assert result["p_value" if "p_value" in result else "estimate"].null_count() == 0
    columns = [name for name in ("estimate", "std_error", "statistic", "df", "n") if name in filtered]
    assert_same(filtered, by.filter(sex="m"), columns, tolerance=1e-6)


def test_row_verbs_keep_the_rows(design):
    for result, column in (
        (sf.rr_transform(design, "~z", device=DEVICE), "z_r"),
        (sf.rr_posterior(design, "~z", device=DEVICE), "z_posterior"),
        (kernel(sf.np_weights)(design), "weight"),
    ):
        assert result["income"].equals(design.data["income"])
        assert not result[column].is_nan().any()


def test_a_curve_and_a_fit_give_errors(design):
    fit = sf.fit_glm(design, "income ~ age + edu")
    curve = kernel(lambda *arguments, **keywords: sf.np_curve(*arguments, at=[30, 60], **keywords))(design)
    for result in (curve, fit.margins("~edu"), fit.predict(households().head(2))):
        assert (result["std_error"] > 0).all()
    assert 0 < fit.test("~edu", method="lrt")["p_value"].item() < 0.05


@pytest.mark.parametrize("verb", [name for name in VERBS if name.startswith(("svy", "with"))])
def test_snapshot(verb, snapshot):
    """The numbers themselves are checked against R in test_against_r.py."""
    assert snapshot == VERBS[verb](
        DESIGNS["jackknife" if verb == "with_replicates" else "three stages"](households()), by="~sex"
    )


def test_contrast_snapshot(snapshot):
    means = sf.svy_mean(DESIGNS["three stages"](households()), "~income", by="~sex", vcov=True)
    assert snapshot == means
    assert snapshot == sf.svy_contrast(means, {"gap": "`m:income` - `f:income`", "ratio": "`m:income` / `f:income`"})
