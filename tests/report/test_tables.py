"""Layouts, as HTML and LaTeX show them."""

import html
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import DESIGNS, clustered, households

MARKUP = "</script><img src=x>"
TIMES = "\N{MULTIPLICATION SIGN}"
SMALL = SurveyDesign(pl.DataFrame({"a": list("xxxxyy"), "b": list("uuuvuv"), "w": [1, 2, 3, 4, 5, 5]}), weights="w")


def texts(markup, tags):
    found = re.findall(rf"<(?:{tags})\b[^>]*>(.*?)</(?:{tags})>", markup, flags=re.DOTALL)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", "", cell.replace("<br>", " "))).split()) for cell in found]


def shown(result, **keywords):
    """The headings, the lines, and the notes."""
    head, body, foot = re.split(r"</?tbody[^>]*>", sf.to_table(result, **keywords).as_raw_html())
    return texts(head, "th"), [texts(line, "td") for line in body.split("</tr>")[:-1]], " ".join(texts(foot, "td"))


def test_a_summary():
    design = SurveyDesign(pl.DataFrame({"y": [1000, 2000, 3000, 4000, None], "g": list("aabbb")}))
    headings, lines, _ = shown(sf.svy_summary(design, "~y + g"), labels={"y": "Pay", ("g", "a"): "First"})
    assert headings == ["Characteristic", "Overall (n = 5)"]
    assert lines == [
        *(["Pay", ""], ["Mean (SD)", "2,500 (1,291)"], ["Median (Q1, Q3)", "2,000 (1,000, 3,000)"], ["Missing", "1"]),
        *(["g, n (%)", ""], ["First", "2 (40.0%)"], ["b", "3 (60.0%)"]),
    ]
    _, lines, _ = shown(sf.svy_summary(design, "~y + g", statistics=["range", "percent"]))
    assert [lines[0], lines[3]] == [["y, range", "1,000 to 4,000"], ["a", "40.0%"]]


@pytest.mark.parametrize("name", ["p_value", "level", "overall", "term", "estimate", "count", "statistics", "^g$"])
def test_a_domain_may_have_any_name(name):
    design = clustered(households().rename({"sex": name}))
    headings, _, _ = shown(sf.svy_summary(design, "income", by=[name]))
    assert [heading[:3] for heading in headings[-2:]] == ["f (", "m ("]
    assert [line[0] for line in shown(sf.svy_mean(design, "income", by=[name]))[1]] == ["f", "m"]


def test_models_side_by_side():
    formulas = ["employed ~ edu", "employed ~ relevel(edu, 'degree') * sex + I(age / 10)"]
    fits = [sf.fit_glm(clustered(), formula, family="binomial") for formula in formulas]
    headings, lines, notes = shown(fits, labels={"edu": "Education", "age": "Age"}, conf_level=0.9)
    assert headings == ["Characteristic", "Model 1", "Model 2", *["OR (90% CI)", "p"] * 2]
    assert [line[0] for line in lines] == [
        *("Education", "school", "college", "degree", "sex", "f", "m", "Age / 10"),
        *(f"Education {TIMES} sex", f"school {TIMES} m", f"college {TIMES} m", "n"),
    ]
    assert (lines[1][1], lines[3][3], lines[-1][1], lines[6][1]) == ("Ref.", "Ref.", "214", "")
    row = fits[0].tidy(exponentiate=True, conf_level=0.9).row(1, named=True)
    assert lines[2][1:3] == ["{estimate:.2f} ({conf_low:.2f}, {conf_high:.2f})".format(**row), f"{row['p_value']:.3f}"]
    assert "OR = odds ratio" in notes


def test_a_cox_model_has_its_events():
    headings, lines, _ = shown(sf.fit_cox(clustered(), "Surv(age, employed) ~ hours"))
    complete = households().drop_nulls("hours")
    assert headings[1] == "HR (95% CI)"
    assert lines[1:] == [["n", str(complete.height), ""], ["Events", str(complete["employed"].sum()), ""]]


def test_only_ratios_lose_their_intercept_and_cuts():
    ordinal = sf.fit_glm(clustered(), "edu ~ age", family="ordinal")
    assert [line[0] for line in shown(ordinal)[1]] == ["age", "n"]
    assert "Not exponentiated" in shown(ordinal, intercept=True)[2]
    headings, lines, _ = shown(sf.svy_glm(clustered(), "income ~ cut(age, c(0, 40, 99))"), show="se")
    assert headings[1] == "Coefficient (SE)"
    assert [line[0] for line in lines[1:]] == ["(40,99]", "Intercept", "n"]


@pytest.mark.parametrize(("name", "level"), [("clustered", 0.9), ("jackknife", 0.95)])
def test_the_heading_has_the_results_own_level(name, level):
    design = DESIGNS[name](households())
    results = [
        *(verb(design, "~income", conf_level=level) for verb in (sf.svy_mean, sf.svy_quantile)),
        *(sf.svy_prop(design, "~edu", method=own, conf_level=level) for own in ("logit", "korn-graubard", "wilson")),
        sf.svy_km(design, "Surv(age, employed)", at=50, conf_level=level),
        design.agg(sf.mean("income"), vartype=["se", "ci"], conf_level=level),
    ]
    for result in results:
        assert f"{level:.0%} CI" in shown(result)[0]
    with pytest.raises(SurveyError, match="only rename"):
        sf.to_table(results[0], conf_level=0.8)
    assert "CI" in shown(results[0].drop("std_error"))[0]


@pytest.mark.parametrize(
    ("normalize", "expected"),
    [
        (None, [["x", "6", "4", "10"], ["y", "5", "5", "10"], ["Total", "11", "9", "20"]]),
        ("all", [["x", "30%", "20%", "50%"], ["y", "25%", "25%", "50%"], ["Total", "55%", "45%", "100%"]]),
        ("a", [["x", "60%", "40%", "100%", "4"], ["y", "50%", "50%", "100%", "2"]]),
        ("b", [["x", "55%", "44%"], ["y", "45%", "56%"], ["Total", "100%", "100%"], ["n", "4", "2"]]),
    ],
)
def test_a_contingency_table_has_the_totals_that_mean_something(normalize, expected):
    assert shown(sf.svy_table(SMALL, "~a + b", normalize=normalize), digits=0)[1] == expected


def test_what_is_no_count_is_not_added_up():
    overall = shown(sf.svy_table(SMALL, "~b", by="~a", overall="All"), digits=0)[1]
    assert overall == [["All", "11", "9", "20"], ["x", "6", "4", "10"], ["y", "5", "5", "10"]]
    means = sf.svy_mean(clustered(), "~income", by="~sex + edu").drop("term")
    for result in (means, sf.fit_glm(clustered(), "income ~ sex + edu").margins("~sex + edu")):
        assert "Total" not in str(shown(result))


def test_a_tab_book():
    tabs = sf.svy_crosstab(SMALL, "~b + w", banner="~a", letters=0.5, df=10)
    headings, lines, notes = shown(tabs, digits=0)
    assert headings == ["", "Total", "a", "x (A)", "y (B)"]
    assert lines[:6] == [
        *(["b", "", "", ""], ["u", "55%", "60%", "50%"], ["v", "45%", "40%", "50%"], ["Total", *["100%"] * 3]),
        *(["Unweighted base", "6", "4", "2"], ["Weighted base", "20", "10", "10"]),
    ]
    assert lines[6] == ["w, mean", "4", "3", "5 A"]
    assert "p < 0.5" in notes
    across = shown(tabs.filter(term="w"), digits=0, transpose=True)[1]
    assert across[1:] == [["x (A)", "3", "4", "10"], ["y (B)", "5 A", "2", "10"], ["Total", "4", "6", "20"]]


@pytest.mark.parametrize("wide", [False, True])
def test_unreliable_estimates_are_suppressed_or_marked(wide):
    data = pl.DataFrame({"g": ["few"] * 8 + ["many"] * 200, "y": [1, 1, 1] + [0, 0, 0, 0, 0, 1, 1, 0] * 25 + [0] * 5})
    flagged = sf.svy_prop(SurveyDesign(data), "~y", by="~g", reliability="nchs")
    _, lines, notes = shown(flagged, wide=wide, show="ci")
    assert str(lines).count("%") == (3 if wide else 5)
    assert "25.0%" in str(lines)
    assert "* Not shown" in notes
    assert "37.5% *" in str(shown(flagged, wide=wide, unreliable="mark")[1])


def test_a_letter_does_not_point_at_a_suppressed_cell():
    data = pl.DataFrame({"g": ["few"] * 20 + ["many"] * 200, "y": [True] + [False] * 19 + [True, False] * 100})
    tabs = sf.svy_crosstab(SurveyDesign(data), "~y", banner="~g", reliability="nchs")
    assert shown(tabs)[1][0][2:] == ["*", "50.0%"]
    assert shown(tabs, unreliable="mark")[1][0][2:] == ["5.0% *", "50.0% A"]


def test_aggregates_head_their_errors():
    design = SurveyDesign(pl.DataFrame({"year": [2019, 2019, 2020, 2020], "y": [1000, 3000, 2000, 6000]}))
    headings, lines, _ = shown(design.group_by("year").agg(pay=sf.mean("y"), n=sf.n()))
    assert headings == ["year", "pay", "n", "Estimate", "SE"]
    assert lines[0] == ["2019", "2,000", "816", "2"]


def test_known_totals_print_whole():
    design = sf.post_stratify(clustered().as_replicates("jkn"), "~sex", totals={"f": 3954, "m": 1171})
    assert shown(sf.svy_total(design, "~sex"))[1][0][2:5] == ["3,954", "0", "3,954 to 3,954"]


def test_a_codebook_labels_codes_but_not_labels():
    book = pl.DataFrame({"variable": list("aabb"), "label": ["Area", "Area", None, None], "code": [1.0, 2, 1, 2]})
    book = book.with_columns(value_label=pl.Series(["Town", "Country", "0", "1"]))
    design = SurveyDesign(pl.DataFrame({"a": [1, 2], "b": ["0", "1"]}))
    headings, lines, _ = shown(sf.svy_table(design, "~factor(a) + b"), labels=[book, {"b": "Children"}])
    assert headings == ["Area", "Children", "Total", "0", "1"]
    assert [line[0] for line in lines] == ["Town", "Country", "Total"]


def tables_with(text):
    data = households().with_columns(pl.col("sex").replace("f", text), pay=-pl.col("income"))
    design, labels = clustered(data), {"sex": text, "pay": text}
    results = [
        sf.svy_summary(design, "~sex + pay", by="~sex", test=True),
        sf.svy_mean(design, "~sex + pay", by="~sex"),
        sf.svy_crosstab(design, "~sex + pay", banner="~sex", reliability="nchs"),
        {text: sf.fit_glm(design, "pay ~ sex * edu")},
    ]
    return [sf.to_table(result, title=text, labels=labels) for result in results]


def test_text_is_escaped_in_html():
    for table in tables_with(MARKUP):
        assert "<img" not in table.as_raw_html()
        assert "&lt;img src=x&gt;" in table.as_raw_html()


def test_latex_compiles(tmp_path):
    text = "[*] \\input{x} 5% & $_^~# <é> ≥ β\n--"
    body = "\n\\clearpage\n".join(table.as_latex() for table in tables_with(text))
    assert "\\input{" not in body
    assert {character for character in body if ord(character) > 0xFF} <= {"\N{EM DASH}"}
    if (program := shutil.which("pdflatex")) is None:
        pytest.skip("no pdflatex")
    page = f"\\documentclass{{article}}\\usepackage{{booktabs,caption}}\\begin{{document}}{body}\\end{{document}}"
    (tmp_path / "page.tex").write_text(page, encoding="utf-8")
    subprocess.run([program, "-interaction=batchmode", "-halt-on-error", "page.tex"], cwd=tmp_path, check=True)


def test_a_table_can_be_styled_further():
    from great_tables import GT, loc, style

    table = sf.to_table(sf.svy_mean(clustered(), "~income", vcov=True), title="Pay")
    styled = table.tab_style(style.fill("yellow"), loc.body("c1")).cols_hide("c2").tab_source_note("Our survey")
    assert isinstance(styled, GT)
    assert "Our survey" in styled.as_raw_html()


@pytest.mark.parametrize(
    ("module", "extra", "show"), [("altair", "plot", sf.plot_estimates), ("great_tables", "tables", sf.to_table)]
)
def test_a_missing_extra_gives_the_install_command(module, extra, show, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SurveyError, match=rf'pip install "\.\[{extra}\]"'):
        show(sf.svy_mean(clustered(), "~income"))


@pytest.mark.parametrize(
    ("condition", "heading"),
    [
        (pl.col("sex") == "f", "Sex: f"),
        (pl.col("sex") != "f", "Sex: not f"),
        (pl.col("edu").is_in(["school", "degree"]), "edu: school or degree"),
        (pl.col("age") < 25, "Age: < 25"),
        (pl.col("age") < pl.col("income"), "Age: condition met"),
        ((pl.col("age") < 25).alias("young"), "young"),
        ("~I(sex == 'f')", "Sex: f"),
        ("~I(age >= 25)", "Age >= 25"),
    ],
    ids=range(8),
)
def test_a_condition_is_headed_by_what_it_asks(condition, heading):
    assert shown(sf.svy_crosstab(clustered(), condition), labels={"sex": "Sex", "age": "Age"})[1][0][0] == heading


def test_only_a_ratio_that_needs_more_decimals_has_them():
    fit = sf.fit_glm(clustered(), "employed ~ I(age * 10) + sex", family="binomial")
    cells = [line[1] for line in shown(fit)[1] if "(" in line[1]]
    decimals = [{len(own) for own in re.findall(r"\.(\d+)", cell)} for cell in cells]
    assert min(decimals[0]) > 2
    assert decimals[1] == {2}


def test_exponentiate_is_not_ignored_for_a_frame():
    subgroups = sf.fit_glm(clustered(), "employed ~ age", family="binomial").subgroups("~age", by="~sex")
    for draw in (sf.to_table, sf.plot_forest):
        with pytest.raises(SurveyError, match="Pass exponentiate="):
            draw(subgroups, exponentiate=True)


@pytest.mark.parametrize("name", ["estimate", "term"])
def test_groups_may_have_the_name_of_a_column_that_the_result_lacks(name):
    result = clustered().rename({"sex": name}).group_by(name).agg(mean=sf.mean("age"))
    assert [line[0] for line in shown(result)[1]] == ["f", "m"]


def test_a_small_figure_beside_a_large_one_is_not_printed_as_zero():
    assert [line[1] for line in shown(pl.DataFrame({"what": ["a", "b"], "truth": [0.43, 3.9e6]}))[1]] == [
        "0.43",
        "3,900,000",
    ]


def test_a_list_test_has_a_line_for_each_type():
    design = clustered().with_columns(listed=pl.col("visits").clip(0, 2), treat=pl.col("age") % 2)
    lines = shown(sf.list_test(design, "~listed", treat="~treat", items=2, by="~sex"), wide=True)[1]
    assert [line[0] for line in lines[1:3]] == ["trait 1, count 0", "trait 1, count 1"]


def test_several_bandwidths_are_listed():
    result = sf.np_total(SurveyDesign(households().head(80), population=households()), "income ~ age + spend")
    assert ", ".join(f"{own:.3g}" for own in result["bandwidth"][0]) in shown(result)[1][0]
