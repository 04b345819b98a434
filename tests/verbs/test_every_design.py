"""Every verb runs on every kind of design: plain, filtered and by domain. On one, with overall rows and imputations."""

import inspect

import polars as pl
import pytest

import surveyframe as sf
from surveyframe.inference.table import Table
from surveys import DESIGNS, assert_clean, assert_same, clustered, households

DEVICE = sf.DeviceI(a=[1, 2], b=[0, 10])
WARNER = sf.Warner(0.9)
ARMS = {0: sf.Mangat(0.2), 1: sf.Mangat(0.8)}


def weighted_mean(frame, weights):
    return frame["income"].dot(weights) / weights.sum()


def kernel(verb):
    def call(design, **by):
        cluster = "~psu" if design.summary()["psus"][0] is None else None  # supplied replicates hide them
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
    "svy_ivreg": lambda d, **by: sf.svy_ivreg(d, "spend ~ income | age + edu", **by),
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
        d.as_replicates(replicates=20, seed=1) if d.summary()["replicates"][0] is None else d, weighted_mean, **by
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
    "np_curve": kernel(lambda *arguments, **keywords: sf.np_curve(*arguments, at=[30, 60], **keywords)),
}
#: Each gives the design's rows, with this column.
ROW_VERBS = {
    "rr_transform": (lambda d: sf.rr_transform(d, "~z", device=DEVICE), "z_r"),
    "rr_posterior": (lambda d: sf.rr_posterior(d, "~z", device=DEVICE), "z_posterior"),
    "np_weights": (kernel(sf.np_weights), "weight"),
}
#: Each gives a fit, whose coefficients are those of a verb.
FITS = {
    "fit_glm": (lambda d: sf.fit_glm(d, "employed ~ age", family="binomial"), "svy_glm"),
    "fit_ivreg": (lambda d: sf.fit_ivreg(d, "spend ~ income | age + edu"), "svy_ivreg"),
    "fit_cox": (lambda d: sf.fit_cox(d, "Surv(age, employed) ~ hours + strata(edu)"), "svy_cox"),
}
SIZES = {"f": 3000, "m": 2000}
#: Each gives a design, with what then holds of it and the design before.
STEPS = {
    "post_stratify": (lambda d: uneven(d), lambda d, _: sizes(d) == [3000, 2000]),
    "rake": (lambda d: sf.rake(d, "~sex", totals={"sex": SIZES}), lambda d, _: sizes(d) == [3000, 2000]),
    "calibrate": (lambda d: sf.calibrate(d, "~sex", totals={"sex": SIZES}), lambda d, _: sizes(d) == [3000, 2000]),
    "standardize": (
        lambda d: sf.standardize(d, "~sex", shares={"f": 0.5, "m": 0.5}),
        lambda d, _: sizes(d)[0] == pytest.approx(sizes(d)[1], abs=1),
    ),
    "trim_weights": (
        lambda d: sf.trim_weights(uneven(d), upper=0.99 * uneven(d).weights.max()),
        lambda d, before: d.weights.max() == pytest.approx(0.99 * uneven(before).weights.max()),
    ),
    "adjust_nonresponse": (
        lambda d: sf.adjust_nonresponse(d, "I(visits != 1) ~ sex"),
        lambda d, _: sf.svy_total(d, "~I(1 * (visits == 1))")["estimate"].item() == 0,
    ),
}
FIGURES = ("estimate", "std_error", "statistic", "df", "n")


def sizes(design):
    return sf.svy_total(design, "~sex")["estimate"].round().cast(int).to_list()


def uneven(design):
    return sf.post_stratify(design, "~sex", totals=SIZES)


def sized(design):
    """With the sizes of the kernel verbs' population."""
    return design.with_columns(**dict(zip("fm", sizes(design), strict=True)))


def headline(result):
    return result["estimate" if "estimate" in result else "p_value"]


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
    return sized(clustered(data.lazy()) if request.param == "lazy" else DESIGNS[request.param](data))


@pytest.fixture(scope="module")
def completed():
    """Two designs that differ in the answers of every tenth row, as two imputations would."""
    first = answered(households())
    answers = pl.col("income", "spend", "hours", "age", "edu", "employed", "z", "said", "listed", "treat")
    second = first.with_columns(pl.when(pl.int_range(pl.len()) % 10 == 0).then(answers.reverse()).otherwise(answers))
    each = [sized(clustered(data)) for data in (first, second)]
    return each, each[0].with_imputations([data.select(answers) for data in (first, second)])


def test_every_public_verb_is_here():
    functions = {name: getattr(sf, name) for name in sf.__all__ if inspect.isfunction(getattr(sf, name))}
    verbs = {name for name, function in functions.items() if "design" in inspect.signature(function).parameters}
    assert verbs - {*VERBS, *ROW_VERBS, *FITS, *STEPS} == {"plot_histogram", "plot_weights"}


@pytest.mark.parametrize("verb", VERBS)
def test_a_domain_is_the_same_filtered_or_by(design, verb):
    call = VERBS[verb]
    plain, filtered, by = call(design), call(design.filter(pl.col("sex") == "m")), call(design, by="~sex")
    for result in (plain, filtered, by):
        assert_clean(result)
        assert result["p_value" if "p_value" in result else "estimate"].null_count() == 0
    assert_same(filtered, by.filter(sex="m"), [name for name in FIGURES if name in filtered], tolerance=1e-6)


@pytest.mark.parametrize("verb", VERBS)
def test_overall_rows_are_the_call_without_by(completed, verb):
    call, design = VERBS[verb], completed[0][0]
    plain, by, both = call(design), call(design, by="~sex", overall=False), call(design, by="~sex", overall="All")
    columns = [name for name in FIGURES if name in plain]
    assert_same(both.filter(sex="All"), plain, columns, tolerance=1e-6)
    assert_same(both.filter(pl.col("sex") != "All"), by, columns, tolerance=1e-6)


@pytest.mark.parametrize("verb", VERBS)
def test_imputations_are_pooled(completed, verb):
    (first, second), imputed = completed
    call = VERBS[verb]
    one, other, pooled = headline(call(first)), headline(call(second)), call(imputed)
    assert_clean(pooled)
    assert (len(pooled), headline(pooled).null_count()) == (len(one), 0)
    assert not headline(pooled).equals(one) or one.equals(other)
    if "estimate" in pooled:  # between the two, on whichever scale they are pooled
        assert ((pooled["estimate"] - one) * (pooled["estimate"] - other) <= 1e-9).all()
        assert pooled["fmi"].is_between(0, 1).any()


#: What else gives a result, from a design.
OTHERS = {
    "agg": lambda d, by: d.group_by(by).agg(sf.mean("income")),
    "svy_contrast": lambda d, by: sf.svy_contrast(sf.svy_mean(d, "~income", by=by, vcov=True), "pairwise"),
    "tidy": lambda d, by: sf.fit_glm(d, "income ~ edu").tidy(),
    "anova": lambda d, by: sf.fit_glm(d, "income ~ edu").anova(),
    "margins": lambda d, by: sf.fit_glm(d, "income ~ edu").margins("~edu", by=by),
    "predict": lambda d, by: sf.fit_glm(d, "income ~ edu").predict(households()),
}


@pytest.mark.parametrize("verb", VERBS | OTHERS)
def test_a_result_is_a_frame_that_a_table_built(completed, verb, monkeypatch):
    built, frame = [], Table.frame
    monkeypatch.setattr(Table, "frame", lambda table: built.append(frame(table)) or built[-1])
    result = (VERBS | OTHERS)[verb](completed[0][0], by="~sex")
    assert any(result is each for each in built)


@pytest.mark.parametrize("verb", ROW_VERBS)
def test_row_verbs_keep_the_rows(design, verb):
    call, column = ROW_VERBS[verb]
    result = call(design)
    assert result["income"].equals(design.data["income"])
    assert not result[column].is_nan().any()


@pytest.mark.parametrize("verb", ROW_VERBS)
def test_row_verbs_give_each_imputation_s_rows(completed, verb):
    (call, column), (each, imputed) = ROW_VERBS[verb], completed
    assert_same(call(imputed), pl.concat(map(call, each)), ["income", column])


@pytest.mark.parametrize("verb", FITS)
def test_a_fit_has_its_verb_s_coefficients(design, verb):
    call, twin = FITS[verb]
    assert_same(call(design).tidy(), VERBS[twin](design), FIGURES, tolerance=1e-6)


@pytest.mark.parametrize("verb", FITS)
def test_a_fit_pools_as_its_verb_does(completed, verb):
    (call, twin), imputed = FITS[verb], completed[1]
    assert_same(call(imputed).tidy(), VERBS[twin](imputed), [*FIGURES, "fmi"], tolerance=1e-6)


@pytest.mark.parametrize("verb", STEPS)
def test_a_weighting_step_meets_its_target(design, verb):
    call, holds = STEPS[verb]
    assert holds(call(design), design)


@pytest.mark.parametrize("verb", STEPS)
def test_a_weighting_step_applies_to_each_imputation(completed, verb):
    call, (each, imputed) = STEPS[verb][0], completed
    means = [sf.svy_mean(call(design), "~income")["estimate"].item() for design in (*each, imputed)]
    assert means[2] == pytest.approx((means[0] + means[1]) / 2)


def test_a_fit_s_methods_give_errors(design):
    fit = sf.fit_glm(design, "income ~ age + edu")
    for result in (fit.margins("~edu"), fit.predict(households().head(2))):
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
