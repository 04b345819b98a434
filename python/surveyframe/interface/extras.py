"""Importing the packages that an extra installs."""

import importlib
from typing import Any

from surveyframe.errors import SurveyError


class MissingExtraError(SurveyError, ImportError):
    """An optional package is not installed."""


def optional(module: str, extra: str) -> Any:
    """The module, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}. In a checkout of surveyframe, run: pip install ".[{extra}]"'
        ) from error
