"""A ported script is told the spelling here."""

import pytest

import surveyframe as sf
from surveys import clustered, households


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sf.SurveyDesign(households(), ids="psu", nest=True), "always nested"),
        (lambda: sf.SurveyDesign(households(), id="psu"), "Write ids="),
        (lambda: sf.SurveyDesign.from_replicates(households(), repweights="w"), "Write replicates="),
        (lambda: sf.svy_mean(clustered(), "age", vartype="ci"), "conf_low"),
        (lambda: sf.svy_mean(clustered(), "age", **{"na.rm": True}), "Write na_rm="),
        (lambda: sf.svy_quantile(clustered(), "age", quantiles=0.5), "Write q="),
        (lambda: sf.svy_quantile(clustered(), "age", qrule="hf7"), "Write rule="),
        (lambda: sf.svy_mean(clustered(), "age", overal=True), "Write overall="),
        (lambda: sf.svy_var(clustered(), "age", unheard_of=1), "Its arguments are design, formula"),
    ],
)
def test_keywords(call, words):
    with pytest.raises(sf.SurveyError, match=words) as caught:
        call()
    assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("svymean", "svy_mean"),
        ("svydesign", "SurveyDesign"),
        ("survey_mean", "mean"),
        ("postStratify", "post_stratify"),
    ],
)
def test_names(theirs, ours):
    with pytest.raises(AttributeError, match=f"Use {ours}\\."):
        getattr(sf, theirs)
