"""Reading Stata, SPSS and SAS files with their labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from surveyframe.errors import SurveyError
from surveyframe.formula.expressions import column
from surveyframe.interface.public import public
from surveyframe.sources.formats import FilePath, SurveyFile
from surveyframe.sources.labels import Variable, check_spelling, variables

_CODEBOOK = {"variable": pl.String, "label": pl.String, "code": pl.Float64, "value_label": pl.String}


@public
def read_survey(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    codes: bool | Sequence[str] = False,
    missing: Sequence[str] | None = None,
    catalog: FilePath | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """Read a Stata, SPSS or SAS file, with its value labels. R: haven's `read_dta`, `read_sav`, `read_sas`, `read_xpt`.

    It needs the extra `read`.

    Args:
        path: A `.dta`, `.sav`, `.zsav`, `.xpt` or `.sas7bdat` file.
        columns: The columns to read, in this order. The default is all.
        codes: True, or a list of columns, to keep codes in place of labels. The same values are null.
        missing: Value labels that mean a missing answer, such as `["Don't know", "Refused"]`.
        catalog: The `.sas7bcat` file with the value labels of a SAS file.
        encoding: That of the file's text, if the file states none or a wrong one.

    Returns:
        A polars frame, in which declared and tagged missing values are null. A column all of whose other values have
        labels is an Enum of the labels, in the order of their codes. Any other column keeps its values.

    See Also:
        `read_codebook`, `SurveyDesign`

    Examples:
        >>> import pathlib, tempfile
        >>> import polars as pl, pyreadstat
        >>> from surveyframe import read_survey
        >>> labels = {"health": {1: "Poor", 2: "Good", 9: "Refused"}, "age": {99: "Refused"}}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "poll.sav")
        ...     answers = pl.DataFrame({"health": [2, 1, 9], "age": [31, 99, 58]})
        ...     pyreadstat.write_sav(answers, path, variable_value_labels=labels)
        ...     read_survey(path, missing=["Refused"]).rows()
        [('Good', 31.0), ('Poor', None), (None, 58.0)]
    """
    file = SurveyFile.at(path, encoding, catalog)
    known = variables(file.header())
    names = list(known) if columns is None else _names(columns, "columns", known, file)
    if not names:
        raise SurveyError(f"There is no column to read from '{file.path}'. Name some in columns=, or leave it out.")
    coded = set(known if codes is True else () if codes is False else _names(codes, "codes", known, file))
    absent = set(() if missing is None else _texts(missing, "missing", "value labels, such as ['Refused']"))
    check_spelling(absent, [known[name] for name in names])
    values = file.values(None if columns is None else names)
    return pl.DataFrame([known[name].column(values.pop(name), absent, keep_codes=name in coded) for name in names])


@public
def read_codebook(path: FilePath, *, catalog: FilePath | None = None, encoding: str | None = None) -> pl.DataFrame:
    """The variable labels and value labels of a Stata, SPSS or SAS file, without its rows. R: `labelled::look_for`.

    Args:
        path: As for `read_survey`.
        catalog: As for `read_survey`.
        encoding: As for `read_survey`.

    Returns:
        The columns `variable`, `label`, `code` and `value_label`, with a row for each labelled code, missing ones
        included, or one for a variable that has none. `code` is null for a text code or a tagged missing value.

    See Also:
        `read_survey`

    Examples:
        >>> import pathlib, tempfile
        >>> import polars as pl, pyreadstat
        >>> from surveyframe import read_codebook
        >>> labels = {"column_labels": ["Has a job"], "variable_value_labels": {"q1": {0: "No", 1: "Yes"}}}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "poll.dta")
        ...     pyreadstat.write_dta(pl.DataFrame({"q1": [0, 1]}), path, **labels)
        ...     read_codebook(path).rows()
        [('q1', 'Has a job', 0.0, 'No'), ('q1', 'Has a job', 1.0, 'Yes')]
    """
    rows = [
        (variable.name, variable.label, None if isinstance(code, str) else code, label)
        for variable in variables(SurveyFile.at(path, encoding, catalog).header()).values()
        for code, label in variable.value_labels.items() or [(None, None)]
    ]
    return pl.DataFrame(rows, schema=_CODEBOOK, orient="row")


def _texts(given: Any, argument: str, what: str) -> list[str]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, (str, Mapping)) else [given]
    if not all(isinstance(item, str) for item in items):
        raise SurveyError(f"{argument} must be a list of {what}, not {given!r}.")
    return list(dict.fromkeys(items))


def _names(given: Any, argument: str, known: Mapping[str, Variable], file: SurveyFile) -> list[str]:
    names = _texts(given, argument, "column names")
    for name in names:
        if name not in known:
            column(pl.DataFrame(schema=list(known)), name, f"'{file.path}'")  # refuses it, with the nearest names
    return names
