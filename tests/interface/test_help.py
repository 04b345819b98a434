"""What help() shows for every public name, and the keywords that the verbs share."""

import doctest
import inspect
import re
from functools import reduce
from typing import Literal, get_args, get_origin

import pytest

import surveyframe as sf
from surveyframe.inference.options import Options

#: What the verbs ask of a device or an aggregate. docs/architecture.md describes them for those who write one.
HOOKS = {*vars(sf.Device), "codes", "rates_at", "of"}
#: Classes that users are given, and do not call.
GIVEN = {"Aggregate", "CoxFit", "Device", "GlmFit", "GroupedDesign"}
#: The arguments that take any text. Every other one that takes a string is a choice, and lists its options.
FREE_TEXT = {"formula", "name", "suffix", "encoding", "title", "overall", "imputation"}
SHARED = ["by", "overall", "na_rm", "conf_level", "df", "vcov"]


def public_objects():
    found = {name: getattr(sf, name) for name in sf.__all__ if name != "datasets"}
    found |= {f"datasets.{name}": getattr(sf.datasets, name) for name in sf.datasets.__all__}
    found["Device.unbias"], seen = sf.Device.unbias, set()
    for name, owner in list(found.items()):
        if inspect.isclass(owner) and not issubclass(owner, Exception):
            for attribute in dir(owner):
                member = inspect.getattr_static(owner, attribute)
                is_method = inspect.isfunction(member) or isinstance(member, classmethod)
                if is_method and not attribute.startswith("_") and attribute not in HOOKS and member not in seen:
                    seen.add(member)
                    found[f"{name}.{attribute}"] = getattr(owner, attribute)
    return {name: each for name, each in found.items() if not name.endswith("Error")}


PUBLIC = public_objects()


def parameters(name):
    own = {} if name in GIVEN else inspect.signature(PUBLIC[name]).parameters
    return {argument: parameter for argument, parameter in own.items() if argument != "self"}


def section(name, title):
    found = re.search(rf"^{title}:\n((?:    .*\n)+)", inspect.cleandoc(PUBLIC[name].__doc__) + "\n", re.MULTILINE)
    return found[1] if found else ""


def described(name):
    entries = re.findall(r"^    \**(\w+): (\S.*\n(?:        .*\n)*)", section(name, "Args"), re.MULTILINE)
    return dict(entries)


def test_methods_of_every_kind_are_found():
    assert {"SurveyDesign.filter", "SurveyDesign.from_replicates", "CoxFit.survival", "datasets.schools"} < set(PUBLIC)
    assert [name for name in PUBLIC if name.endswith(".scramble")]


@pytest.mark.parametrize("name", PUBLIC)
def test_help_is_complete(name):
    text = PUBLIC[name].__doc__
    assert list(described(name)) == list(parameters(name))
    assert section(name, "Returns") or inspect.isclass(PUBLIC[name])
    assert any(example.want for example in doctest.DocTestParser().get_examples(text))
    assert not re.search(r"^ *\{[a-z_ ]+\}$", text, re.MULTILINE), "a passage was not filled in"


@pytest.mark.parametrize("name", PUBLIC)
def test_see_also_names_what_exists(name):
    names = [text for text in re.findall("`([^`]+)`", section(name, "See Also")) if "=" not in text]
    assert names
    for other in names:
        reduce(getattr, other.split("."), sf)


def test_properties_and_errors_say_what_they_are():
    for owner in (sf.SurveyDesign, sf.CoxFit):
        assert all(member.__doc__ for _, member in inspect.getmembers(owner, lambda each: isinstance(each, property)))
    assert all(getattr(sf, name).__doc__ for name in sf.__all__)


@pytest.mark.parametrize("name", PUBLIC)
def test_choices_are_literal_types(name):
    for argument, parameter in parameters(name).items():
        kind = parameter.annotation
        assert kind not in (str, str | None, bool | str) or argument in FREE_TEXT, argument
        if get_origin(kind) is Literal and parameter.default is not parameter.empty:
            assert parameter.default in get_args(kind), argument


#: Where a shared keyword has a reason to differ from `Options`.
DIFFERENT = {
    ("SurveyDesign.group_by", "by"): "positional, as in polars",
    ("CoxFit.subgroups", "by"): "required",
    ("svy_summary", "overall"): "a Table 1 shows everyone by default",
    ("to_table", "conf_level"): "by default, the level of the result",
    **{(name, "conf_level"): "by default, the level of the fit" for name in PUBLIC if "Fit." in name},
}


@pytest.mark.parametrize("name", PUBLIC)
def test_shared_keywords_are_those_of_options(name):
    own, options = parameters(name), inspect.signature(Options).parameters
    shared = [argument for argument in own if argument in SHARED]
    assert shared == [argument for argument in options if argument in shared]
    for argument in (argument for argument in shared if (name, argument) not in DIFFERENT):
        found, wanted = own[argument], options[argument]
        assert (found.kind, found.annotation) == (wanted.kind, wanted.annotation), argument
        assert found.default == wanted.default or argument == "na_rm", argument


def test_what_takes_by_takes_overall():
    """But for rr_posterior, whose `by` only chooses the prior behind each person's one value."""
    lacking = [name for name in PUBLIC if "by" in parameters(name) and "overall" not in parameters(name)]
    assert lacking == ["rr_posterior"]
