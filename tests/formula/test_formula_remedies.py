"""Each remedy that a message about a formula or an expression quotes does work."""

import re

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError

YEARS = ["0", "6", "12", "refused"]
DESIGN = SurveyDesign(
    pl.DataFrame(
        {
            "x": [1.0, 2, 4, 7, 11, 16, 22, 29],
            "z": [0, 1, 0, 3, 0, 0, 0, 2],
            "y": [3, 1, 4, 1, 5, 9, 2, 6],
            "g": list("abababab"),
            "text": YEARS * 2,
            "category": pl.Series(YEARS * 2, dtype=pl.Categorical),
            "school years": pl.Series(YEARS * 2, dtype=pl.Enum(YEARS)),
            "state": ["01", "02"] * 4,
            "AGE": range(8),
            "\N{LATIN SMALL LETTER E WITH ACUTE}tat": range(8),
        }
    )
)
x, z = pl.col("x"), pl.col("z")


def totals(term, design=DESIGN):
    return sf.svy_total(design, term, na_rm=True)["estimate"].to_list()


def refusal(call, *arguments):
    with pytest.raises(SurveyError) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("refused", "quoted", "mended", "want"),
    [
        ("~x - z", "I(x - z)", "~I(x - z)", [86]),
        ("~g:state", "interaction(a, b)", "~interaction(g, state)", [4, 0, 0, 4]),
        ("~1", "'~I(1)' to count", "~I(1)", [8]),
        ("x + z", "starts with ~", "~x + z", [92, 6]),
        ("y ~ x", "like '~x'", "~x", [92]),
        ("~school years", "backticks", "~`school years`", [2] * 4),
        ("~age", "'AGE'? It differs only in case", "~AGE", [28]),
        ("e\N{COMBINING ACUTE ACCENT}tat", "Unicode form", "~\N{LATIN SMALL LETTER E WITH ACUTE}tat", [28]),
        ("~I(1 < x < 7)", "join them with &", "~I(1 < x & x < 7)", [2]),
        ("~I(x > 1 && z > 1)", "write one &", "~I(x > 1 & z > 1)", [2]),
        ("~I(z<-1)", "space after the <", "~I(z< -1)", [0]),
        ("~I(x %in% 1:2 %% 2)", "parentheses around the %in%", "~I((x %in% 1:2) %% 2)", [2]),
        ("~I(x %in% z)", "c(1, 2)", "~I(x %in% c(1, 2))", [2]),
        ("~I(text + 1)", "as.numeric(as.character(text))", "~I(as.numeric(as.character(text)) + 1)", [42]),
        ("~as.numeric(`school years`)", *["as.numeric(as.character(`school years`))"] * 2, [36]),
        ("~as.numeric(category)", *["as.numeric(as.character(category))"] * 2, [36]),
        ("~as.numeric(category)", *["as.numeric(factor(category))"] * 2, [20]),
        ("~I(state == 1)", "'01' in quotes", "~I(state == '01')", [4]),
        ("~factor(state, 1:2)", "as.numeric(as.character(state))", "~factor(as.numeric(as.character(state)))", [4, 4]),
        ("~I(z == '01')", "Compare it with a number", "~I(z == 1)", [1]),
        ("~I((z > 0) == 'yes')", "'FALSE', 'TRUE'", "~I((z > 0) == 'TRUE')", [3]),
        ("~I(g < 'b')", "%in%", "~I(g %in% 'a')", [4]),
        ("~I(g < 'b')", "factor(x, levels = c(...))", "~I(factor(g, levels = c('a', 'b')) < 'b')", [4]),
        ("~I(`school years` > 7)", "'0', '6', '12', 'refused'", "~I(`school years` > '6')", [4]),
        ("~ifelse(x > 7, factor(g), 'c')", "as.character()", "~ifelse(x > 7, as.character(factor(g)), 'c')", [2, 2, 4]),
        ("~factor(z, labels = 1:4)", "give levels=", "~factor(z, levels = 0:3, labels = 1:4)", [5, 1, 1, 1]),
        ("~cut(x, 3)", "breaks = c(0, 18, Inf)", "~cut(x, breaks = c(0, 18, Inf))", [6, 2]),
        ("~findInterval(x, c(2, 1))", "c(18, 45, 65)", "~findInterval(x, c(18, 45, 65))", [2]),
        ("~relevel(factor(z), 2)", "in quotes", "~relevel(factor(z), '2')", [1, 5, 1, 1]),
        ("~I(x - mean(x))", "polars expression", (x - x.mean()).abs(), [65]),
        ("~I(" + "+".join("z" * 1_001) + ")", "pl.sum_horizontal", pl.sum_horizontal([z] * 1_001), [6_006]),
        ([x, x * 2], ".alias()", [x, (x * 2).alias("twice")], [92, 184]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_term_mended_as_advised(refused, quoted, mended, want):
    assert quoted in refusal(totals, refused)
    assert totals(f"~{mended}" if mended is quoted else mended) == want


@pytest.mark.parametrize(
    ("refused", "quoted", "mended", "same_as"),
    [
        ("x^2", "I(x^2)", "I(x^2)", "I(x * x)"),
        ("x / 2", "I(x / 2)", "I(x / 2)", "I(0.5 * x)"),
        ("x - offset(z)", "+ offset(-z)", "x + offset(-z)", "x + offset(0 - z)"),
        ("x:offset(z)", "a term of its own", "x + offset(z)", "offset(z) + x"),
        ("g + (x - 1)", "out of the parentheses", "g + (x) - 1", "0 + g + x"),
        ("x %in% (z + g)", "with : instead", "x:z + x:g", "z:x + g:x"),
        ("rcs(pmin(x, 7), 4)", "rcs(x, c(1, 5, 20))", "rcs(x, c(1, 5, 20))", "rcs(x, c(20, 5, 1))"),
        ("poly(z, 4)", "Lower its degree", "poly(z, 3)", "poly(z, degree = 3)"),
    ],
)
def test_a_model_mended_as_advised(refused, quoted, mended, same_as):
    def estimates(right):
        return sorted(sf.svy_glm(DESIGN, f"y ~ {right}")["estimate"])

    assert quoted in refusal(estimates, refused)
    assert estimates(mended) == pytest.approx(estimates(same_as))


@pytest.mark.parametrize("name", ["text", "category", "school years"])
def test_the_cast_advised_for_text_gives_its_numbers(name):
    (code,) = re.findall(r"pl\.col\(.*\)", refusal(sf.svy_quantile, DESIGN, name))
    assert totals(eval(code)) == [36]


def test_the_inner_part_of_a_python_function_can_be_a_column_first():
    high = z / z > 0.5
    assert "with_columns" in refusal(totals, np.exp2(high.cast(float)))
    assert totals(np.exp2(pl.col("high").cast(float)), DESIGN.with_columns(high=high)) == [6]
