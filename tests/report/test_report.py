"""Summaries, tables and charts."""

import sys

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import assert_same, clustered, households

MARKUP = "</script><img src=x>"


def test_tables_show_the_numbers():
    design = SurveyDesign(pl.DataFrame({"y": [1000, 2000, 3000, 4000, None], "g": list("aabbb")}))
    summary = sf.to_table(sf.svy_summary(design, "~y + g")).as_raw_html()
    for text in ("Overall (n = 5)", "2,500 (1,291)", "2,000 (1,000, 3,000)", "3 (60.0%)", "Missing"):
        assert text in summary
    means = sf.to_table(sf.svy_mean(design, "~y", na_rm=True, df=float("inf"), vcov=True), digits=1).as_raw_html()
    assert "2,500.0" in means
    assert "1,275.0 to 3,725.0" in means


@pytest.fixture
def marked_up():
    data = households().with_columns(pl.col("sex").replace("f", MARKUP)).rename({"sex": MARKUP, "age": f"{MARKUP}2"})
    return clustered(data)


def test_tables_escape_names_and_values(marked_up):
    results = [sf.svy_summary(marked_up, [MARKUP, f"{MARKUP}2"], by=MARKUP), sf.svy_mean(marked_up, MARKUP, by=MARKUP)]
    for result in results:
        html = sf.to_table(result, title=MARKUP).as_raw_html()
        assert "<img" not in html
        assert "&lt;img src=x&gt;" in html


def test_charts_cannot_be_broken_out_of(marked_up):
    for chart in (
        sf.plot_estimates(sf.svy_mean(marked_up, [MARKUP, f"{MARKUP}2"], by=MARKUP)),
        sf.plot_estimates(sf.svy_mean(marked_up, f"{MARKUP}2")),
        sf.plot_histogram(marked_up, f"{MARKUP}2", by=MARKUP),
        sf.plot_curve(marked_up, f"`{MARKUP}2` ~ income + `{MARKUP}`"),
    ):
        html = chart.to_html()
        assert "src=x" in html
        assert "<img" not in html
        assert html.count("</script>") == html.count("<script")


def marks(chart):
    spec = chart.to_dict()
    return pl.DataFrame(spec["data"].get("values") or spec["datasets"][spec["data"]["name"]])


def test_charts_hold_the_estimates():
    design = clustered()
    means = sf.svy_mean(design, "~income", by="~edu")
    assert_same(marks(sf.plot_estimates(means)), means, ["estimate", "conf_low", "conf_high"])
    bars = marks(sf.plot_histogram(design, "~hours"))
    below = sf.svy_cdf(design, "~hours", at=bars["to"].to_list(), na_rm=True)
    np.testing.assert_allclose(bars["height"].cum_sum(), below["estimate"])
    assert marks(sf.plot_weights(design))["height"].sum() == 214
    curve = sf.np_curve(design, "income ~ age")
    assert_same(marks(sf.plot_curve(curve)), curve, ["estimate", "conf_low"])


@pytest.mark.parametrize(
    ("module", "extra", "show"), [("altair", "plot", sf.plot_estimates), ("great_tables", "tables", sf.to_table)]
)
def test_a_missing_extra_gives_the_install_command(module, extra, show, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SurveyError, match=rf'pip install "\.\[{extra}\]"'):
        show(sf.svy_mean(clustered(), "~income"))
