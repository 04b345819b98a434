"""The help for arguments and result columns that many functions share."""

import inspect
import re
import textwrap
from collections.abc import Iterable

ARGUMENTS = {
    "design": "A `SurveyDesign`.",
    "formula": 'The terms: a formula such as `"~a + b"`, a column name, a polars expression, or a list of those.',
    "x": "A column name, a one-sided formula or a polars expression. A selector gives an aggregate for each column.",
    "aggregates": 'Statistics such as `mean("y")`, or arithmetic on them. Each takes its column\'s name.',
    "named": "The same, each with a name of its own.",
    "vartype": 'What an aggregate `x` adds, or a list of those, or None: "se" (`x_se`), "ci" (the confidence limits '
    '`x_low` and `x_upp`), "cv", "var", "df", and "note", which says why a figure is null.',
    "rule": 'R\'s `qrule`, which defines a weighted quantile: "math", "school", "shahvaish", or "hf1" to "hf9".',
    "by": "Terms whose values define the domains (subpopulations). Each domain gets its own rows of the result.",
    "overall": 'Add the rows for everyone, and for each subset of the `by` terms. True labels them "Overall"; a '
    "string gives another label.",
    "na_rm": "Whether to leave out the rows in which a term is missing. If False, missing values are refused.",
    "conf_level": "The level of the confidence intervals.",
    "df": 'Degrees of freedom, in place of those that the design gives. `float("inf")` gives normal intervals.',
    "vcov": "Add the columns `label` and `vcov`, the estimates' covariances, which `svy_contrast` needs.",
    "interval": '"t", or "skew", which moves out the confidence limit on the side to which the estimate is skewed.',
    "deff": "Add `deff`, the design effect against simple random sampling without replacement (True) or with it "
    '("replace").',
    "exponentiate": "Give exp of the estimates and their confidence limits, as for odds ratios. `std_error` stays on "
    "the log scale.",
    "device": "The randomizing device that was used, or a mapping from the values of `device_by` to devices.",
    "device_by": "In a split sample, the column that says which device each person used.",
    "seed": "An int or a numpy Generator, which makes the random draws repeatable.",
    "labels": "What to call the variables: a codebook from `read_codebook`, or a mapping from names to labels.",
}

#: A docstring's `{name}` stands for this text.
PASSAGES = {
    "estimates": "The columns are the `by` terms, `term`, `estimate`, `std_error`, the confidence limits `conf_low` "
    "and `conf_high`, `cv` (the coefficient of variation), `df`, `n` (the rows used) and `note`, which says why a "
    "figure is null. Imputations add `fmi`, the fraction of missing information.",
    "tests": "The columns are the `by` terms, `term`, `statistic`, `df`, `df_denom` (for an F test), `p_value`, "
    "`method`, `n` (the rows used) and `note`, which says why a figure is null.",
    "coefficients": "The columns are the `by` terms, `term`, `estimate`, `std_error`, `statistic`, `p_value`, the "
    "confidence limits `conf_low` and `conf_high`, `df`, `n` (the rows used) and `note`, which says why a figure is "
    "null. Imputations add `fmi`, the fraction of missing information.",
    "by_row": 'A probability that differs by row is given as a column: its name, a formula such as `"~p"`, or a polars '
    "expression.",
    "random_number": "A random number is a list of equally likely cards, a frozen scipy distribution, or `Moments`.",
}

_WIDTH = 100
_ARGS = re.compile(r"^Args:\n((?:    .*\n)+)\n?", re.MULTILINE)
_ENTRY = re.compile(r"^    (\**\w+):.*\n(?:        .*\n)*", re.MULTILINE)
_LATER_SECTION = re.compile(r"^(?:Returns|Raises|See Also|Examples):$|\Z", re.MULTILINE)
_PASSAGE = re.compile(rf"^( *)\{{({'|'.join(PASSAGES)})\}}$", re.MULTILINE)


def completed(docstring: str, parameters: Iterable[str]) -> str:
    """The docstring with every shared argument described, in the signature's order, and its passages filled in."""
    text = _PASSAGE.sub(lambda found: _wrapped(PASSAGES[found[2]], found[1]), inspect.cleandoc(docstring)) + "\n"
    section = _ARGS.search(text) or _LATER_SECTION.search(text)
    assert section is not None
    own = {entry[1].lstrip("*"): entry[0] for entry in _ENTRY.finditer(section[1])} if section.groups() else {}
    entries = [
        own.get(name) or _wrapped(f"{name}: {ARGUMENTS[name]}", "    ", hanging="    ") + "\n"
        for name in parameters
        if name in own or name in ARGUMENTS
    ]
    if not entries:
        return text.rstrip()
    before, after = text[: section.start()], text[section.end() if section.groups() else section.start() :]
    return f"{before.rstrip()}\n\nArgs:\n{''.join(entries)}\n{after}".rstrip()


def _wrapped(text: str, indent: str, hanging: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent + hanging)
