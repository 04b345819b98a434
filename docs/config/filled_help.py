"""Gives the reference pages the text of `help()`, whose shared parts are not in the source's docstrings."""

import inspect
import re

import griffe

_SEE_ALSO = re.compile(r"^See Also:\n(?:    .*\n)+", re.MULTILINE)
_NAME = re.compile(r"`([\w.]+)`")


class FilledHelp(griffe.Extension):
    def on_function(self, *, func, **_):
        _fill(func)

    def on_class(self, *, cls, **_):
        _fill(cls)


def _fill(member):
    if member.docstring and "Examples:" in member.docstring.value:
        text = inspect.cleandoc(griffe.dynamic_import(member.path).__doc__)
        member.docstring.value = _SEE_ALSO.sub(lambda found: _NAME.sub(r"[`\1`][surveyframe.\1]", found[0]), text)
