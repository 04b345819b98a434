"""Opening Stata, SPSS and SAS files with pyreadstat, and refusing those that are not whole."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from surveyframe.errors import SurveyError, listing
from surveyframe.interface.extras import optional
from surveyframe.sources.truncation import stata_is_whole, transport_is_whole

FilePath: TypeAlias = str | os.PathLike[str]

#: For each ending, pyreadstat's function and the kind of file.
_FORMATS = {
    ".dta": ("read_dta", "Stata"),
    ".sav": ("read_sav", "SPSS"),
    ".zsav": ("read_sav", "SPSS"),
    ".xpt": ("read_xport", "SAS transport"),
    ".sas7bdat": ("read_sas7bdat", "SAS"),
}


@dataclass(frozen=True)
class SurveyFile:
    path: Path
    encoding: str | None
    catalog: Path | None

    @classmethod
    def at(cls, path: FilePath, encoding: str | None, catalog: FilePath | None) -> "SurveyFile":
        file = cls(_existing(path), encoding, None if catalog is None else _existing(catalog))
        if file.ending not in _FORMATS:
            raise SurveyError(
                f"'{file.path}' does not end in one of {listing(_FORMATS)}. "
                "Unpack an archive first, and read CSV or Parquet with polars."
            )
        if catalog is not None and file.ending not in (".sas7bdat", ".xpt"):
            raise SurveyError(f"catalog= holds the labels of a SAS file, not of '{file.path}'. Leave it out.")
        if not isinstance(encoding, str | None):
            raise SurveyError(f"encoding must be a name such as 'latin1', not {encoding!r}.")
        return file

    @property
    def ending(self) -> str:
        return self.path.suffix.lower()

    def header(self) -> Any:
        """pyreadstat's metadata, with SPSS's declared missing values and the catalog's labels."""
        declared = {"user_missing": True} if _FORMATS[self.ending][1] == "SPSS" else {}
        _, header = self._read(metadataonly=True, disable_datetime_conversion=True, **declared)
        if self.ending == ".xpt" and not transport_is_whole(self.path, sum(header.variable_storage_width.values())):
            raise self._cut_short()
        if self.ending == ".dta" and not stata_is_whole(self.path):
            raise self._cut_short()
        if self.catalog is not None:
            formats = _call("read_sas7bcat", self.catalog, "SAS catalog", encoding=self.encoding)[1].value_labels
            used = {name: text.rstrip("0123456789.") for name, text in header.variable_to_label.items()}  # less widths
            header.variable_value_labels = {name: formats[used[name]] for name in used if used[name] in formats}
        return header

    def values(self, columns: list[str] | None) -> dict[str, list[Any]]:
        """The columns as lists, with None for every kind of missing value."""
        values, header = self._read(usecols=columns)
        if any(len(column) != header.number_rows for column in values.values()):
            raise self._cut_short()
        return values

    def _read(self, **options: Any) -> Any:
        function, kind = _FORMATS[self.ending]
        return _call(function, self.path, kind, encoding=self.encoding, **options)

    def _cut_short(self) -> SurveyError:
        return SurveyError(f"'{self.path}' is cut short: it ends before its data do. Download or copy it again.")


def _existing(path: FilePath) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise SurveyError(f"Give the path of a file, not a {type(path).__name__}.")
    found = Path(os.path.expanduser(path))
    if not os.path.isfile(found):
        raise SurveyError(f"There is no file '{os.fspath(path)}'. Give its path, whole or from '{Path.cwd()}'.")
    return found


def _call(function: str, path: Path, kind: str, **options: Any) -> Any:
    pyreadstat = optional("pyreadstat", "read")
    try:
        return getattr(pyreadstat, function)(path, output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError, OSError) as error:
        is_text = isinstance(error, UnicodeError) or "encoding" in str(error) or "character set" in str(error)
        remedy = (
            "Name the encoding of its text, as in encoding='latin1'."
            if is_text
            else "It may be cut short or of another kind: download or copy it again."
        )
        raise SurveyError(f"Cannot read '{path}' as a {kind} file ({error}). {remedy}") from error
