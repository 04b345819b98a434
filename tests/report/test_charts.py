"""Charts: what they hold, and that Vega draws them."""

import datetime
import html
import re

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign
from surveys import assert_same, clustered, households

MARKUP = "</script><img src=x>"
INTERVAL = ["estimate", "conf_low", "conf_high"]


def marks(chart, layer=None):
    spec = chart.to_dict(validate=False)
    data = (spec if layer is None else spec["layer"][layer])["data"]
    return pl.DataFrame(data.get("values") or spec["datasets"][data["name"]])


def drawn(chart):
    return html.unescape(pytest.importorskip("vl_convert").vegalite_to_svg(chart.to_json(validate=False)))


def titles(svg):
    return dict(re.findall(r"([XY])-axis titled '(.*?)'", svg))


def test_charts_cannot_be_broken_out_of():
    design = clustered(households().with_columns(pl.col("sex").replace("f", MARKUP)))
    labels = dict.fromkeys(("sex", "age", "income"), MARKUP)
    survival = sf.svy_km(design, "Surv(age, employed) ~ sex", at=[30, 50])
    for chart in (
        sf.plot_estimates(sf.svy_mean(design, "~sex + age", by="~sex"), labels=labels),
        sf.plot_histogram(design, "~age", by="~sex", labels=labels),
        sf.plot_curve(design, "age ~ income + sex", labels=labels),
        sf.plot_forest({MARKUP: sf.fit_glm(design, "income ~ sex")}, labels=labels),
        sf.plot_km(survival, at_risk=survival, labels=labels),
    ):
        page = chart.to_html()
        assert "src=x" in page
        assert "<img" not in page
        assert page.count("</script>") == page.count("<script")


def test_charts_hold_the_estimates():
    design = clustered()
    means = sf.svy_mean(design, "~income", by="~edu")
    assert_same(marks(sf.plot_estimates(means)), means, INTERVAL)
    bars = marks(sf.plot_histogram(design, "~hours"))
    below = sf.svy_cdf(design, "~hours", at=bars["to"].to_list(), na_rm=True)
    np.testing.assert_allclose(bars["height"].cum_sum(), below["estimate"])
    assert marks(sf.plot_weights(design))["height"].sum() == 214
    curve = sf.np_curve(design, "income ~ age")
    assert_same(marks(sf.plot_curve(curve)), curve, INTERVAL)


def test_a_forest_has_a_log_axis_a_reference_and_no_intercept():
    fit = sf.fit_glm(clustered(), "employed ~ edu", family="binomial")
    chart = sf.plot_forest(fit)
    assert marks(chart, 1)["estimate"].to_list() == [None, 1, *fit.tidy(exponentiate=True)["estimate"][1:]]
    svg = drawn(chart)
    assert "X-axis titled 'Odds ratio' for a log scale" in svg
    assert "Ref." in svg
    assert "Intercept" not in svg
    assert "p for interaction" in sf.plot_forest(fit.subgroups("~edu", by="~sex")).to_json(validate=False)


def test_margins_and_splines_are_curves():
    fit = sf.fit_glm(clustered(), "employed ~ ns(age, df = 2)", family="binomial")
    svg = drawn(sf.plot_estimates(fit.margins("~age", at=[30, 40, 50]), labels={"age": "Age"}))
    assert "mark-line" in svg
    assert titles(svg) == {"X": "Age", "Y": "Predicted employed"}
    assert "Y-axis titled 'Odds ratio (95% CI)' for a log" in drawn(sf.plot_curve(fit.curve("~age", exponentiate=True)))


@pytest.mark.parametrize("times", [[2001, 2002, 2005], [datetime.date(2020, month, 1) for month in (1, 2, 6)]])
def test_a_trend_has_a_line_for_each_group(times):
    design = SurveyDesign(pl.DataFrame({"when": times * 4, "g": list("aaaaaabbbbbb"), "y": np.arange(12)}))
    means = sf.svy_mean(design, "~y", by="~g + when")
    svg = drawn(sf.plot_estimates(means))
    assert svg.count('aria-roledescription="line mark"') == 2
    assert titles(svg) == {"X": "when", "Y": "y"}
    assert "x" not in marks(sf.plot_estimates(means, along=False))


def test_survival_starts_at_one_and_long_curves_are_thinned():
    times = np.arange(1.0, 6001)
    design = SurveyDesign(pl.DataFrame({"t": times, "e": times < 5900, "p": times % 5}), ids="p")
    steps = marks(sf.plot_km(sf.svy_km(design, "Surv(t, e)"), cumulative=True))
    assert steps.height <= 5000
    assert steps["x"][[0, -1]].to_list() == [0, 6000]
    np.testing.assert_allclose(steps["estimate"], steps["x"].clip(0, 5899) / 6000, atol=1e-12)


@pytest.mark.parametrize("names", [[f"county {i}" for i in range(1500)], ["constructor", "__proto__", "toString"]])
def test_any_domains_render(names):
    design = SurveyDesign(pl.DataFrame({"g": names * 2, "y": np.arange(2 * len(names))}))
    assert names[0] in drawn(sf.plot_estimates(sf.svy_mean(design, "~y", by="~g")))


def test_domains_that_read_alike_stay_apart():
    design = SurveyDesign(pl.DataFrame({"level": ["(missing)", None] * 2, "y": [1, 2, 3, 4]}))
    assert marks(sf.plot_estimates(sf.svy_mean(design, "~y", by="~level")))["name"].n_unique() == 2


def test_a_summarys_rows_for_everyone_are_no_missing_group():
    design = SurveyDesign(pl.DataFrame({"g": ["a", None] * 2, "y": [1, 2, 3, 4]}))
    names = marks(sf.plot_estimates(sf.svy_summary(design, "~y", by="~g")))["name"]
    assert names.to_list() == ["Overall", "a", "(missing)"]


def test_a_suppressed_estimate_is_not_in_the_chart():
    flagged = sf.svy_prop(SurveyDesign(pl.DataFrame({"y": [1, 0, 0, 0]})), "~y", reliability="nchs")
    assert marks(sf.plot_estimates(flagged)).select("estimate", "conf_low", "flag").row(0) == (None, None, "*")
    assert "0.25" not in sf.plot_forest(flagged).to_json(validate=False)
    assert marks(sf.plot_estimates(flagged, unreliable="mark"))["estimate"].item() == 0.25


def test_histograms_are_the_mean_of_the_imputations():
    frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": [1, 1, 1, 1], "g": list("uuvv"), "h": list("uuuw")})
    design = SurveyDesign(frame).with_imputations({"y": ["a", "b"], "group": ["g", "h"]})
    assert marks(sf.plot_histogram(design, "~y"))["height"].to_list() == [0.25, 0.75]
    by_group = marks(sf.plot_histogram(design, "~y", by="~group")).select("name", "height").rows()
    assert by_group == [("u", 0.5), ("u", 0.5), ("v", 0), ("v", 1), ("w", 0), ("w", 1)]
    with_all = marks(sf.plot_histogram(design, "~y", by="~group", overall=True)).select("name", "height").rows()
    assert with_all == [("Overall", 0.25), ("Overall", 0.75), *by_group]
    assert_same(marks(sf.plot_weights(design)), marks(sf.plot_weights(SurveyDesign(frame))))


def test_a_cox_model_s_curves_are_drawn():
    fit = sf.fit_cox(clustered(), "Surv(age, employed) ~ sex")
    curves = fit.survival(pl.DataFrame({"sex": ["f", "m"]}), at=[30, 50])
    assert marks(sf.plot_km(curves)).filter(pl.col("x") > 0)["estimate"].to_list() == curves["estimate"].to_list()
