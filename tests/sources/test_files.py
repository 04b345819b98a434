"""read_survey and read_codebook, on files that pyreadstat and pandas write."""

import datetime
import math
import sys
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

from surveyframe import SurveyDesign, SurveyError, read_codebook, read_survey, svy_mean

ANSWERS = pl.DataFrame(
    {
        "party": [10.0, 2, 5, 8, None],
        "age": [31.0, 99, 58, 40, 0],
        "town": ["Köln", "Łódź", "", "Köln", "Köln"],
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)] + [None],
        "empty": pl.Series([None] * 5, dtype=pl.Float64),
    }
)
LABELS = {"party": {10: "Blue", 2: "Other", 1: "Red", 5: "Other", 8: "Don't know"}, "age": {99: "Refused"}}
WRITERS = {
    "poll.dta": pyreadstat.write_dta,
    "old.dta": lambda *arguments, **keywords: pyreadstat.write_dta(*arguments, version=10, **keywords),
    "older.dta": lambda *arguments, **keywords: pyreadstat.write_dta(*arguments, version=8, **keywords),
    "poll.sav": pyreadstat.write_sav,
    "POLL.ZSAV": lambda *arguments, **keywords: pyreadstat.write_sav(*arguments, compress=True, **keywords),
}


@pytest.fixture(params=WRITERS)
def poll(request, tmp_path):
    path = tmp_path / request.param
    answers = ANSWERS.drop("town") if request.param.startswith("old") else ANSWERS  # before Unicode
    WRITERS[request.param](answers, path, variable_value_labels=LABELS, column_labels={"age": "Age in years"})
    return path


def test_a_wholly_labelled_column_is_an_enum_and_others_keep_their_values(poll):
    levels = pl.Enum(["Red", "Other", "Don't know", "Blue"])
    wanted = ANSWERS.with_columns(party=pl.Series(["Blue", "Other", "Other", "Don't know", None], dtype=levels))
    frame = read_survey(poll)
    assert_frame_equal(frame, wanted.select(frame.columns))


def test_missing_labels_are_null_with_labels_or_codes(poll):
    options = {"columns": ["age", "party"], "missing": ["Don't know", "Refused", "Not asked"]}
    frame = read_survey(str(poll), **options)
    assert frame.rows() == [(31, "Blue"), (None, "Other"), (58, "Other"), (40, None), (0, None)]
    assert frame["party"].dtype == pl.Enum(["Red", "Other", "Blue"])
    for codes in (True, ["party"], "party"):
        assert read_survey(poll, codes=codes, **options)["party"].to_list() == [10, 2, 5, None, None]


def test_the_codebook(poll):
    book = read_codebook(poll)
    assert book.schema == {"variable": pl.String, "label": pl.String, "code": pl.Float64, "value_label": pl.String}
    assert dict(book.filter(variable="party").select("code", "value_label").rows()) == LABELS["party"]
    assert book.filter(pl.col("variable").is_in(["age", "day"])).rows() == [
        ("age", "Age in years", 99, "Refused"),
        ("day", None, None, None),
    ]


def test_declared_missing_values_and_text_codes(tmp_path):
    pyreadstat.write_sav(
        pl.DataFrame({"trust": [2.0, 98, -3, 1], "low": [-5.0, 1, 1, -1], "mode": ["W", "X", "F", "W"]}),
        path := tmp_path / "a.sav",
        variable_value_labels={
            "trust": {1: "None", 2: "Some", 98: "Unsure"},
            "low": {-5: "Skipped", 1: "Yes"},
            "mode": {"W": "Web", "F": "In person", "X": "Unknown"},
        },
        missing_ranges={"trust": [{"lo": 97, "hi": 99}, -3], "low": [{"lo": -math.inf, "hi": -1}], "mode": ["X"]},
    )
    frame = read_survey(path)
    assert frame.rows() == [
        ("Some", None, "Web"),
        (None, "Yes", None),
        (None, "Yes", "In person"),
        ("None", None, "Web"),
    ]
    assert [dtype.categories.to_list() for dtype in frame.dtypes] == [["None", "Some"], ["Yes"], ["In person", "Web"]]
    assert read_survey(path, codes=True)["trust"].to_list() == [2, None, None, 1]
    assert read_codebook(path)["code"].to_list() == [1, 2, 98, -5, 1, None, None, None]


def test_tagged_missing_values(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"health": [1, "d", -1], "hours": [12.5, "a", 40.0]}),
        path := tmp_path / "a.dta",
        variable_value_labels={"health": {1: "Good", -1: "Poor", "d": "Unsure"}},
        missing_user_values={"health": ["d"], "hours": ["a"]},
    )
    frame = read_survey(path)
    assert frame.rows() == [("Good", 12.5), (None, None), ("Poor", 40)]
    assert frame["health"].dtype == pl.Enum(["Poor", "Good"])
    assert dict(read_codebook(path).filter(variable="health").select("value_label", "code").rows())["Unsure"] is None


@pytest.mark.parametrize("rows", [0, 1])
def test_a_file_of_one_row_or_none(tmp_path, rows):
    pyreadstat.write_dta(ANSWERS.head(rows), path := tmp_path / "a.dta", variable_value_labels=LABELS)
    assert read_survey(path)["party"].to_list() == ["Blue"] * rows


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_has_its_zeros_and_all_its_rows(tmp_path, version):
    days = pl.DataFrame({"W": [0.0, 0, 2, 3, 4, 5] * 5, "DAYS": [0.0, 1, 0, 0, 3, 7] * 5, "ID": ["abcde"] * 30})
    pyreadstat.write_xport(days, path := tmp_path / "A.XPT", file_format_version=version)
    result = svy_mean(SurveyDesign(read_survey(path), weights="W"), "~I(DAYS > 0)")
    assert result.select("estimate", "n").row(0) == pytest.approx((9 / 14, 20))
    whole = path.read_bytes()
    for lost in (1, 80, 160, 200):
        path.write_bytes(whole[:-lost])
        with pytest.raises(SurveyError, match=r"A\.XPT' is cut short"):
            read_survey(path)


def test_a_catalog_gives_the_labels(tmp_path, monkeypatch):
    """pyreadstat cannot write a catalog, so its reading of one is replaced."""
    formats = SimpleNamespace(value_labels={"SEXF": {2.0: "Female", 1.0: "Male", "R": "Refused"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, **options: ({}, formats))
    (catalog := tmp_path / "formats.sas7bcat").touch()
    answers = pl.DataFrame({"SEX": [2.0, 1], "AGE": [1.0, 2]})
    pyreadstat.write_xport(answers, path := tmp_path / "a.xpt", variable_format={"SEX": "SEXF6."})
    assert read_survey(path, catalog=catalog).rows() == [("Female", 1), ("Male", 2)]
    assert read_codebook(path, catalog=catalog)["value_label"].to_list() == ["Female", "Male", "Refused", None]


def test_a_cut_file_is_refused_or_has_lost_nothing(poll):
    whole, frame, refusals = poll.read_bytes(), read_survey(poll), []
    cuts = range(len(whole) - 1, -1, -13)
    for length in cuts:
        poll.write_bytes(whole[:length])
        try:
            assert_frame_equal(read_survey(poll), frame)
        except SurveyError as error:
            refusals.append(str(error))
    assert len(refusals) >= len(cuts) - 1
    assert all(poll.name in message for message in refusals)


@pytest.mark.parametrize("read", [read_survey, read_codebook])
@pytest.mark.parametrize("name", ["a.csv", "a.dta", "a.sav", "a.xpt", "a.sas7bdat", "absent.dta", "folder.sav"])
def test_a_missing_file_or_one_of_another_kind_is_named(tmp_path, read, name):
    (tmp_path / "folder.sav").mkdir()
    if name.startswith("a."):
        (tmp_path / name).write_text("<html>Not found</html>\n" * 100)
    with pytest.raises(SurveyError, match=name):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["agee"]}, r"no column 'agee' in .*a\.sav.*'age'"),
        ({"codes": ["agee"]}, "no column 'agee'"),
        ({"columns": []}, "no column to read"),
        ({"missing": [99]}, "value labels"),
        ({"missing": ["don\N{RIGHT SINGLE QUOTATION MARK}t know"]}, 'as "Don\'t know"'),
        ({"catalog": __file__}, "labels of a SAS file"),
        ({"encoding": "no such"}, "encoding"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    pyreadstat.write_sav(ANSWERS, path := tmp_path / "a.sav", variable_value_labels=LABELS)
    with pytest.raises(SurveyError, match=message):
        read_survey(path, **options)


def test_the_advice_on_an_encoding_works(tmp_path):
    pyreadstat.write_xport(pl.DataFrame({"TOWN": ["K_ln"]}), path := tmp_path / "a.xpt")
    path.write_bytes(path.read_bytes().replace(b"K_ln", "Köln".encode("latin1")))
    with pytest.raises(SurveyError, match="encoding='latin1'"):
        read_survey(path)
    assert read_survey(path, encoding="latin1").item() == "Köln"


def test_without_the_extra_the_error_has_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (path := tmp_path / "a.dta").touch()
    with pytest.raises(SurveyError, match=r'pip install ".\[read\]"'):
        read_survey(path)


@pytest.mark.parametrize("last", [2.0, 3.0, 2.5, 0.0, 10.0])
def test_the_last_of_many_rows_can_decide(tmp_path, last):
    codes = [1.0, None, 9.0, 2.0] * 200 + [last]
    labels = {"q": {1: "Yes", 2: "No", 9: "Refused"}}
    pyreadstat.write_sav(pl.DataFrame({"q": codes}), path := tmp_path / "a.sav", variable_value_labels=labels)
    wanted = ["Yes", None, None, "No"] * 200 + ["No"] if last == 2 else [1, None, None, 2] * 200 + [last]
    assert read_survey(path, missing=["Refused"])["q"].to_list() == wanted
