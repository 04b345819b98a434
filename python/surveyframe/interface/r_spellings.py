"""What R's names and keywords are called here, for the messages that a ported script meets."""

from collections.abc import Collection

_FUNCTIONS = {
    **dict.fromkeys(("svydesign", "as_survey_design", "as_survey"), "SurveyDesign"),
    **dict.fromkeys(("svrepdesign", "as_survey_rep"), "SurveyDesign.from_replicates"),
    **dict.fromkeys(("svyby",), "by=, as in svy_mean(design, '~y', by='~g')"),
    **dict.fromkeys(("summarise", "summarize"), "design.agg or design.group_by(...).agg"),
    **dict.fromkeys(("MIcombine", "imputationList", "withPV"), "design.with_imputations"),
    **dict.fromkeys(("svygini", "svygei", "svyatk", "svyqsr"), "svy_inequality"),
    **dict.fromkeys(("svyfgt", "svyarpr", "svyarpt"), "svy_poverty"),
    **dict.fromkeys(("confint", "SE", "cv"), "the columns std_error, conf_low, conf_high and cv of every result"),
    "as_svrepdesign": "design.as_replicates",
    "degf": "design.df",
    "ict_test": "list_test",
    "ictreg": "list_glm",
    "postStratify": "post_stratify",
    "regTermTest": "fit_glm(...).test",
    "rrreg": "rr_glm",
    "subset": "design.filter",
    "svyciprop": "svy_prop",
    "svycoxph": "svy_cox",
    "svycralpha": "svy_alpha",
    "svygofchisq": "svy_gof",
    "svyolr": "svy_glm(..., family='ordinal')",
    "svypredmeans": "fit_glm(...).margins",
    "svystandardize": "standardize",
    "tbl_svysummary": "svy_summary",
    "trimWeights": "trim_weights",
    "twophase": "design.two_phase",
    "update": "design.with_columns",
    "withReplicates": "with_replicates",
}

#: From R's keyword to ours, of which a function has at most one.
_KEYWORDS = {
    "J": ("items",),
    "aggregate_stage": ("within",),
    "alpha": ("conf_level",),
    "calfun": ("method",),
    "combined_weights": ("combined",),
    "covmat": ("vcov",),
    "degf": ("df",),
    "fay_rho": ("rho",),
    "id": ("ids",),
    "level": ("conf_level",),
    "population": ("totals",),
    "population_margins": ("totals",),
    "pps": ("joint",),
    "prob": ("probs",),
    "probs": ("q",),
    "qrule": ("rule",),
    "quantiles": ("q",),
    "repweights": ("replicates",),
    "sample_margins": ("formula",),
    "type": ("method", "scale"),
    "weight": ("weights",),
    "x": ("formula",),
}

_NOT_NEEDED = {
    "nest": "Leave it out: ids are always nested in the strata.",
    "check_strata": "Leave it out: ids are always nested in the strata.",
    "subset": "Filter the design first, with design.filter(...).",
    "vartype": "Leave it out: every result has std_error, conf_low, conf_high and cv. design.agg takes vartype=.",
    "ci": "Leave it out: every result has conf_low and conf_high.",
    "se": "Leave it out: every result has std_error.",
}


def function_hint(name: str, public: Collection[str]) -> str:
    """What to use in place of a name that the package lacks; empty if nothing is near."""
    bare = name.removeprefix("survey_").replace("_", "").lower()
    ours = _FUNCTIONS.get(name) or next((own for own in public if own.replace("_", "").lower() == bare), None)
    return f" Use {ours}." if ours else ""


def keyword_hint(keyword: str, parameters: Collection[str]) -> str:
    """What to write in place of a keyword that a function lacks."""
    from difflib import get_close_matches

    name = keyword.replace(".", "_")
    ours = [own for own in (name, *_KEYWORDS.get(name, ())) if own in parameters]
    if not ours and name in _NOT_NEEDED:
        return _NOT_NEEDED[name]
    ours = ours or get_close_matches(name.lower(), parameters, 1, 0.75)
    return f"Write {ours[0]}= for it." if ours else f"Its arguments are {', '.join(parameters)}."
