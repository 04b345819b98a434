"""Designs and estimates, each spelt for R's survey package and for surveyframe.

`python tests/reference/make_expected.py` runs the R side and stores its numbers in expected.json.
"""

import polars as pl

import surveyframe as sf
from surveyframe import SurveyDesign
from surveys import CLUSTERS, STAGES, TOTALS, clustered, households, totals

_R_CLUSTERS = "svydesign(ids=~psu, strata=~region, weights=~w, nest=TRUE, data=h)"
_R_STAGES = "svydesign(ids=~psu+ssu+person, strata=~region, weights=~w, fpc=~N1+N2+N3, nest=TRUE, data={})"
_R_FLAT = "svydesign(ids=~1, weights=~w, data=h)"
_R_FPC = "svydesign(ids=~psu, strata=~region, weights=~w, fpc=~N1, nest=TRUE, data=h)"
_R_LONELY = 'h[!(h$region=="r1" & h$psu==2) & !(h$region=="r3" & h$psu>1) & !(h$psu==1 & h$region=="r0" & h$ssu>{}),]'
_EXACT = "epsilon=1e-13, maxit=500"


def _lonely(rule):
    """Two lonely PSUs, and a lonely second-stage unit, for which "average" would have nothing to average."""
    region, psu, last = pl.col("region"), pl.col("psu"), 9 if rule == "average" else 1
    gone = (region == "r1") & (psu == 2) | (region == "r3") & (psu > 1)
    gone |= (region == "r0") & (psu == 1) & (pl.col("ssu") > last)
    return (
        f'{{options(survey.lonely.psu="{rule}"); {_R_STAGES.format(_R_LONELY.format(last))}}}',
        lambda: SurveyDesign(households().filter(~gone), **STAGES, lonely_psu=rule),
    )


def _pps(r_rule, rule, variance):
    return (
        f"svydesign(ids=~1, strata=~number, fpc=~p, pps={r_rule}, data=h)",
        lambda: SurveyDesign(households(), strata="~region", probs="~p", joint=rule, variance=variance),
    )


def _with_fpc():
    return SurveyDesign(households(), **CLUSTERS, fpc="~N1")


#: These get every estimate.
DESIGNS = {
    "weights only": (_R_FLAT, lambda: SurveyDesign(households(), weights="~w")),
    "three stages": (_R_STAGES.format("h"), lambda: SurveyDesign(households(), **STAGES)),
    "filtered": (f"subset({_R_FPC}, age > 30)", lambda: _with_fpc().filter(pl.col("age") > 30)),
    "jackknife": (f'as.svrepdesign({_R_FPC}, type="JKn")', lambda: _with_fpc().as_replicates("jkn")),
    "calibrated": (
        f"calibrate({_R_CLUSTERS}, ~edu+age, c(6200, 2100, 1500, 285000))",
        lambda: sf.calibrate(clustered(), "~edu + age", totals=totals("edu", "age")),
    ),
}
#: These get the estimates in BASIC.
MORE_DESIGNS = {
    **{f"lonely {rule}": _lonely(rule) for rule in ("remove", "certainty", "adjust", "average")},
    "weights from fpc": (
        "svydesign(ids=~psu+ssu+person, strata=~region, fpc=~N1+N2+N3, nest=TRUE, data=h)",
        lambda: SurveyDesign(households(), **{**STAGES, "weights": None}),
    ),
    "fpc for one of two stages": (
        "svydesign(ids=~psu+ssu, strata=~region, weights=~w, fpc=~N1, nest=TRUE, data=h)",
        lambda: SurveyDesign(households(), ids="~psu + ssu", strata="~region", weights="~w", fpc="~N1"),
    ),
    "hartley-rao yg": _pps('HR(), variance="YG"', "hartley-rao", "yg"),
    "hartley-rao ht": _pps('HR(), variance="HT"', "hartley-rao", "ht"),
    "overton yg": _pps('"overton", variance="YG"', "overton", "yg"),
    "overton ht": _pps('"overton", variance="HT"', "overton", "ht"),
    "brewer": _pps('"brewer"', "brewer", "yg"),
    "brewer in two stages": (
        'svydesign(ids=~psu+ssu, strata=~region, fpc=~p+I(3/N2), pps="brewer", nest=TRUE, data=h)',
        lambda: SurveyDesign(households(), ids="~psu + ssu", strata="~region", fpc="~p + I(3/N2)", joint="brewer"),
    ),
    "poisson": (
        "svydesign(ids=~1, probs=~p, pps=poisson_sampling(h$p), data=h)",
        lambda: SurveyDesign(households(), probs="~p", joint="poisson"),
    ),
    "post-stratified": (
        f"postStratify({_R_FLAT}, ~edu, data.frame(edu=levels(h$edu), Freq=c(2600, 2100, 1500)))",
        lambda: sf.post_stratify(SurveyDesign(households(), weights="~w"), "~edu", totals=TOTALS["edu"]),
    ),
    "raked": (
        f'calibrate({_R_CLUSTERS}, ~edu+sex, c(6200, 2100, 1500, 3000), calfun="raking", {_EXACT})',
        lambda: sf.rake(clustered(), "~edu + sex", totals=totals("edu", "sex")),
    ),
    "raked in a domain": (
        f'calibrate(subset({_R_CLUSTERS}, age > 25), ~edu+sex, c(6200, 2100, 1500, 3000), calfun="raking", {_EXACT})',
        lambda: sf.rake(clustered().filter(pl.col("age") > 25), "~edu + sex", totals=totals("edu", "sex")),
    ),
    "logit with bounds": (
        f'calibrate({_R_CLUSTERS}, ~sex+age, c(6200, 3000, 285000), calfun="logit", bounds=c(.6, 1.5), {_EXACT})',
        lambda: sf.calibrate(clustered(), "~sex + age", totals=totals("sex", "age"), method="logit", bounds=(0.6, 1.5)),
    ),
    "linear with bounds": (
        f"calibrate({_R_CLUSTERS}, ~edu+age, c(6200, 2100, 1500, 285000), bounds=c(.9, 1.2), {_EXACT})",
        lambda: sf.calibrate(clustered(), "~edu + age", totals=totals("edu", "age"), bounds=(0.9, 1.2)),
    ),
    "calibrated, then trimmed": (
        f"trimWeights(calibrate({_R_CLUSTERS}, ~edu+age, c(6200, 2100, 1500, 285000)), 42, 15, strict=TRUE)",
        lambda: sf.trim_weights(
            sf.calibrate(clustered(), "~edu + age", totals=totals("edu", "age")), lower=15, upper=42
        ),
    ),
    "calibrated jackknife": (
        f'calibrate(as.svrepdesign({_R_CLUSTERS}, type="JKn"), ~edu+age, c(6200, 2100, 1500, 285000), compress=FALSE)',
        lambda: sf.calibrate(clustered(), "~edu + age", totals=totals("edu", "age")).as_replicates("jkn"),
    ),
    "standardized": (
        f"svystandardize({_R_CLUSTERS}, ~edu, ~sex, c(.5, .3, .2))",
        lambda: sf.standardize(clustered(), "~edu", over="~sex", shares={"school": 5, "college": 3, "degree": 2}),
    ),
}


def _estimate(r_call, call):
    return f"{{m <- {r_call}; c(coef(m), SE(m))}}", call, ("estimate", "std_error")


def _proportion(method):
    return (
        f'confint(svyciprop(~employed, d, method="{method}"))',
        lambda d: sf.svy_prop(d, "~employed", method=method),
        ("conf_low", "conf_high"),
    )


def _quantile(rule):
    return (
        f'svyquantile(~income, d, c(.2, .5, .85), qrule="{rule}")[[1]]',
        lambda d: sf.svy_quantile(d, "~income", q=[0.2, 0.5, 0.85], rule=rule),
        ("estimate", "conf_low", "conf_high", "std_error"),
    )


def _glm(formula, r_family="gaussian()", family="gaussian", link=None):
    return (
        f"coef(summary(fit({formula}, {r_family})))[, c(1, 2, 4)]",
        lambda d: sf.svy_glm(d, formula, family=family, link=link),
        ("estimate", "std_error", "p_value"),
    )


def _test(r_call, call):
    return f"{{t <- {r_call}; c(t$statistic, t$p.value)}}", call, ("statistic", "p_value")


_NEW = pl.DataFrame({"age": [20, 50, 90], "edu": ["degree", "school", "school"]})
_R_NEW = 'data.frame(age=c(20, 50, 90), edu=factor(c("degree", "school", "school"), levels(h$edu)))'

#: Each is R code that gives numbers column by column, our call, and the columns of its result to compare.
BASIC = {
    "mean": _estimate("svymean(~income+edu, d)", lambda d: sf.svy_mean(d, "~income + edu")),
    "total": _estimate("svytotal(~income+spend, d)", lambda d: sf.svy_total(d, "~income + spend")),
}
ESTIMATES = {
    **BASIC,
    "missing": _estimate("svymean(~hours, d, na.rm=TRUE)", lambda d: sf.svy_mean(d, "~hours", na_rm=True)),
    "by": _estimate("svyby(~income, ~edu, d, svymean)", lambda d: sf.svy_mean(d, "~income", by="~edu")),
    "ratio": _estimate("svyratio(~spend, ~income, d)", lambda d: sf.svy_ratio(d, "~spend", "~income")),
    "variance": _estimate("svyvar(~income, d)", lambda d: sf.svy_var(d, "~income")),
    "cdf": _estimate("svymean(~as.numeric(age <= 40), d)", lambda d: sf.svy_cdf(d, "~age", at=40)),
    "table": _estimate("svytotal(~interaction(sex, edu), d)", lambda d: sf.svy_table(d, "~edu + sex")),
    "interaction": _estimate("svymean(~interaction(sex, edu), d)", lambda d: sf.svy_mean(d, "~interaction(sex, edu)")),
    "contrast": _estimate(
        "svycontrast(svymean(~income+spend, d), quote(log(income - spend)))",
        lambda d: sf.svy_contrast(sf.svy_mean(d, "~income + spend", vcov=True), {"saved": "log(income - spend)"}),
    ),
    "deff": (
        "deff(svymean(~income+edu, d, deff=TRUE))",
        lambda d: sf.svy_mean(d, "~income + edu", deff=True),
        ("deff",),
    ),
    **{f"proportion {method}": _proportion(method) for method in ("logit", "xlogit", "beta", "wilson", "asin", "mean")},
    **{f"quantile {rule}": _quantile(rule) for rule in ("math", "school", *(f"hf{k}" for k in range(3, 10)))},
    **{
        f"chisq {name}": _test(
            f'svychisq(~edu+sex, d, statistic="{name}")',
            lambda d, name=name: sf.svy_chisq(d, "~edu + sex", statistic=name),
        )
        for name in ("F", "Wald", "adjWald")
    },
    "t test": _test("svyttest(income~sex, d)", lambda d: sf.svy_ttest(d, "income ~ sex")),
    "one-sample t test": _test("svyttest(I(income-40)~1, d)", lambda d: sf.svy_ttest(d, "I(income - 40) ~ 1")),
    **{
        f"rank test {name}": _test(
            f'svyranktest(income~sex, d, test="{name}")',
            lambda d, name=name: sf.svy_ranktest(d, "income ~ sex", test=name),
        )
        for name in ("wilcoxon", "median", "vanderWaerden")
    },
    "Kruskal-Wallis": (
        "svyranktest(income~edu, d)$p.value",
        lambda d: sf.svy_ranktest(d, "income ~ edu"),
        ("p_value",),
    ),
    "linear": _glm("log(income) ~ age * sex + edu"),
    "nested": _glm("income ~ sex / age - 1"),
    "nested by in": _glm("income ~ age %in% sex"),
    "taken out again": _glm("income ~ age + hours - hours"),
    "slopes by a condition": _glm("income ~ employed:age"),
    "all pairs": _glm("income ~ (age + sex + visits)^2 - age:visits"),
    "splines": _glm("income ~ bs(age, df = 4) + poly(spend, 2)"),
    "incomplete": _glm("hours ~ age + cut(income, c(0, 30, 50, Inf))"),
    "logistic": _glm("employed ~ age + edu", "quasibinomial()", "binomial"),
    "cauchit": _glm("employed ~ age + sex", 'quasibinomial("cauchit")', "binomial", "cauchit"),
    "poisson": _glm("visits ~ sex + offset(log(age))", "quasipoisson()", "poisson"),
    "gamma": _glm("income ~ age + sex", 'Gamma("identity")', "gamma", "identity"),
    "prediction": _estimate(
        f'predict(fit(employed ~ age + I(age^2) + edu, quasibinomial()), {_R_NEW}, type="response")',
        lambda d: sf.fit_glm(d, "employed ~ age + I(age^2) + edu", family="binomial").predict(_NEW),
    ),
    "Wald test": (
        "with(regTermTest(fit(income ~ age + edu), ~edu), c(Ftest, p))",
        lambda d: sf.fit_glm(d, "income ~ age + edu").test("~edu"),
        ("statistic", "p_value"),
    ),
    "likelihood ratio": (
        'regTermTest(svyglm(visits ~ age + edu, d, family=quasipoisson(), epsilon=1e-14), ~edu, method="LRT")$p',
        lambda d: sf.fit_glm(d, "visits ~ age + edu", family="poisson").test("~edu", method="lrt"),
        ("p_value",),
    ),
    "margins": (
        "{m <- svypredmeans(svyglm(employed ~ age, d, family=quasibinomial(), epsilon=1e-14), ~edu); "
        "cbind(coef(m), SE(m))[levels(h$edu), ]}",
        lambda d: sf.fit_glm(d, "employed ~ age + edu", family="binomial").margins("~edu"),
        ("estimate", "std_error"),
    ),
}

#: On one design only, since R fits these to replicates in ways of its own. They need MASS, nnet and AER.
MODELS = {
    "ordinal": _estimate(
        "svyolr(edu ~ age + sex, d, control=list(reltol=1e-15, ndeps=rep(1e-6, 4)))",
        lambda d: sf.svy_glm(d, "edu ~ age + sex", family="ordinal"),
    ),
    "multinomial": (
        "t(coef(nnet::multinom(edu ~ sex + employed, h, weights=weights(d), trace=FALSE, reltol=1e-16)))",
        lambda d: sf.svy_glm(d, "edu ~ sex + employed", family="multinomial"),
        ("estimate",),
    ),
    "negative binomial": (
        "{m <- MASS::glm.nb(floor(spend) ~ age, h, weights=weights(d), epsilon=1e-12); c(coef(m), log(m$theta))}",
        lambda d: sf.svy_glm(d, "floor(spend) ~ age", family="negative-binomial"),
        ("estimate",),
    ),
    "instruments": _estimate(
        "svyivreg(spend ~ income + sex | age + edu + sex, d)",
        lambda d: sf.svy_ivreg(d, "spend ~ income + sex | age + edu + sex"),
    ),
    "AIC": (
        "{m <- svyglm(employed ~ age + edu, d, family=quasibinomial(), epsilon=1e-14); c(AIC(m)[2], psrsq(m))}",
        lambda d: sf.fit_glm(d, "employed ~ age + edu", family="binomial").glance(),
        ("aic", "pseudo_r2"),
    ),
}

_R_FAILS = {"jackknife: prediction", "jackknife: likelihood ratio", "jackknife: margins"}
CASES = {
    f"{design}: {name}": (spellings, estimate)
    for designs, estimates in (
        (DESIGNS, ESTIMATES),
        (MORE_DESIGNS, BASIC),
        ({"three stages": DESIGNS["three stages"]}, MODELS),
    )
    for design, spellings in designs.items()
    for name, estimate in estimates.items()
    if f"{design}: {name}" not in _R_FAILS
}
