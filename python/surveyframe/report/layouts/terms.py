"""From the name of a coefficient to its line: its variable, and its level beneath."""

import re
from collections.abc import Iterator, Mapping

from surveyframe.report.labels import Labels, unwrapped
from surveyframe.report.layout import Entry

_TIMES = " \N{MULTIPLICATION SIGN} "
_TOKEN = re.compile(r"`[^`]*`|'[^']*'|\"[^\"]*\"|.", re.DOTALL)
_LEVEL = re.compile(r"\[(T\.)?(.*?)\](?::|\Z)", re.DOTALL)
_BASIS = re.compile(r"(?:bs|ns|rcs|poly)\(")


def factors_of(term: str) -> Iterator[tuple[str, str | None]]:
    """`a[T.x]:b` is the variable a at the level x, and the variable b."""
    start = place = depth = 0
    while place < len(term):
        token = _TOKEN.match(term, place)[0]  # type: ignore[index]
        depth += (token == "(") - (token == ")")
        level = _LEVEL.match(term, place) if not depth else None
        if level or (token == ":" and not depth):
            yield term[start:place], level and level[2]
            start = place = level.end() if level else place + 1
        else:
            place += len(token)
    if start < len(term):
        yield term[start:], None


def name_of(term: str, labels: Labels) -> str:
    """A term of a formula, which may be an interaction."""
    factors = list(factors_of(term))
    if term in labels.names or len(factors) < 2 or any(level for _, level in factors):
        return labels.name(term)
    return _TIMES.join(labels.name(variable) for variable, _ in factors)


def line_of(term: str, labels: Labels, coding: Mapping[str, tuple[str, str]]) -> Entry:
    """`coding` has the variable and level of those main effects that a fit vouches for."""
    if term in labels.names:
        return Entry(term, labels.names[term], role="variable")
    factors = [coding[term]] if term in coding else list(factors_of(term))
    name = _TIMES.join(labels.name(variable) for variable, _ in factors)
    if all(level is None for _, level in factors):
        return Entry(term, name, role="variable")
    heading = Entry(tuple(unwrapped(variable) for variable, _ in factors), name, role="variable")
    levels = [
        f"Term {level}" if _BASIS.match(variable) else labels.value(variable, level)
        for variable, level in factors
        if level is not None
    ]
    return Entry((heading.key, tuple(level for _, level in factors)), _TIMES.join(levels), heading)


def reference_line(variable: str, level: str, labels: Labels) -> Entry:
    heading = Entry((unwrapped(variable),), labels.name(variable), role="variable")
    return Entry((heading.key, (level,)), labels.value(variable, level), heading)
