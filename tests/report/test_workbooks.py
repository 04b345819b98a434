"""Workbooks, as another library reads them back."""

from pathlib import Path

import openpyxl
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import clustered


def cells(path, sheet=0):
    return [cell for row in openpyxl.load_workbook(path).worksheets[sheet] for cell in row if cell.value is not None]


def test_every_figure_is_a_number_with_all_its_digits(tmp_path):
    fit = sf.fit_glm(clustered(), "I(-income) ~ age + edu")
    sheets = {"Pay": sf.to_table(fit, digits=2), "Tabs": sf.svy_crosstab(clustered(), "~edu", banner="~sex")}
    path = sf.to_excel(sheets, tmp_path / "a.xlsx")
    numbers = {cell.value: cell.number_format for cell in cells(path) if cell.data_type == "n"}
    expected = fit.tidy().select("estimate", "conf_low", "conf_high", "p_value").to_numpy().ravel()
    assert sorted(numbers) == pytest.approx(sorted([*expected, 214]), rel=1e-14)
    assert numbers[min(numbers)].endswith(';"("-#,##0.00","')
    share = next(cell for cell in cells(path, 1) if cell.data_type == "n")
    assert share.value == pytest.approx(sf.svy_prop(clustered(), "~edu")["estimate"][0])
    assert share.number_format.endswith("0.0%")


@pytest.mark.parametrize("text", ["=SUM(A1:A9)", "{=1+1}", "http://example.org", "007", "<r>&</r>", "-1"])
def test_text_stays_text(tmp_path, text):
    design = SurveyDesign(pl.DataFrame({"q": [text, "b", text, "b"], "g": [text, text, "b", "b"]}))
    tabs = sf.svy_crosstab(design, "~q", banner="~g", letters=None)
    found = cells(sf.to_excel(tabs, tmp_path / "a.xlsx", title=text, labels={"q": text, "g": text}))
    assert sum(str(cell.value).rstrip() == text and cell.data_type == "s" for cell in found) == 5
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in found)


def test_a_suppressed_estimate_is_not_in_the_file(tmp_path):
    flagged = sf.svy_prop(SurveyDesign(pl.DataFrame({"y": [1, 0, 0, 0]})), "~y", reliability="nchs")
    values = [cell.value for cell in cells(sf.to_excel(flagged, tmp_path / "a.xlsx"))]
    assert "*" in values
    assert not any(isinstance(value, float) for value in values)


def test_sheets_get_names_that_excel_allows(tmp_path):
    result, long = sf.svy_mean(clustered(), "~income"), "Q1: do you agree? " * 3
    sheets = {long: result, f"{long}!": result, "History": result, "": sf.to_table(result, title="Own")}
    book = openpyxl.load_workbook(sf.to_excel(sheets, tmp_path / "a.xlsx"))
    assert len(set(book.sheetnames)) == 4
    assert [sheet["A1"].value for sheet in book] == [long, f"{long}!", "History", "Own"]


def test_a_failure_leaves_the_file_as_it_was(tmp_path, monkeypatch):
    path, result = tmp_path / "a.xlsx", sf.svy_mean(clustered(), "~income")
    path.write_text("earlier")
    with pytest.raises(SurveyError, match="Pass the frame"):
        sf.to_excel({"good": result, "bad": 3}, path)
    with pytest.raises(SurveyError, match="characters"):
        sf.to_excel(result, path, labels={"income": "x" * 40_000})

    def full_disk(self, content):
        self.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(SurveyError, match="No space"):
        sf.to_excel(result, path)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["earlier"]
