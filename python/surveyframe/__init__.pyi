from . import datasets
from .design.drawing import draw
from .design.inclusion import inclusion_probs, joint_probs
from .design.survey_design import SurveyDesign
from .devices import (
    BarLev,
    Christofides,
    Crosswise,
    Device,
    DeviceI,
    DeviceII,
    Devore,
    DianaPerri1,
    DianaPerri2,
    Direct,
    EichhornHayre,
    Eriksson,
    ForcedResponse,
    Kuk,
    Mangat,
    MangatSingh,
    MangatSinghSingh,
    Misclassification,
    Moments,
    Saha,
    Scrambled,
    SinghJoarder,
    SoberanisCruz,
    Triangular,
    TwoBox,
    UnrelatedQuestion,
    Warner,
)
from .errors import ConvergenceError, DesignError, FormulaError, LimitError, SurveyError
from .estimands.pipeline.aggregate import Aggregate
from .models.cox.fit import CoxFit
from .models.fit import GlmFit
from .planning.sample_size import list_sample_size, rr_sample_size
from .planning.simulate import simulate
from .report.charts.estimates import plot_curve, plot_estimates
from .report.charts.forest import plot_forest
from .report.charts.histograms import plot_histogram, plot_weights
from .report.charts.survival import plot_km
from .report.tables import to_excel, to_table
from .sources.files import read_codebook, read_survey
from .verbs.agreement import svy_alpha, svy_gof, svy_kappa
from .verbs.comparisons import svy_chisq, svy_ranktest, svy_ttest
from .verbs.contrast import svy_contrast
from .verbs.crosstab import svy_table
from .verbs.distribution import svy_cdf, svy_quantile
from .verbs.glm import fit_glm, fit_ivreg, rr_glm, svy_glm, svy_ivreg
from .verbs.hidden_distribution import rr_cdf, rr_posterior, rr_quantile
from .verbs.inequality import gini, inequality, svy_inequality, svy_lorenz, svy_poverty
from .verbs.kernel import np_curve, np_mean, np_total, np_weights
from .verbs.means import svy_mean, svy_prop, svy_ratio, svy_total
from .verbs.pipeline import GroupedDesign, count, mean, median, n, prop, quantile, ratio, sd, total, var
from .verbs.randomized import rr_compare, rr_mean, rr_total, rr_transform, rr_var
from .verbs.replicates import with_replicates
from .verbs.sensitive import list_glm, list_mean, list_test, rr_compliance
from .verbs.spread import svy_corr, svy_var
from .verbs.summary import svy_summary
from .verbs.survival import fit_cox, svy_cox, svy_km, svy_logrank
from .verbs.tab_book import svy_crosstab
from .verbs.weighting import adjust_nonresponse, calibrate, post_stratify, rake, standardize, trim_weights

__version__: str

__all__ = [
    "Aggregate",
    "BarLev",
    "Christofides",
    "ConvergenceError",
    "CoxFit",
    "Crosswise",
    "DesignError",
    "Device",
    "DeviceI",
    "DeviceII",
    "Devore",
    "DianaPerri1",
    "DianaPerri2",
    "Direct",
    "EichhornHayre",
    "Eriksson",
    "ForcedResponse",
    "FormulaError",
    "GlmFit",
    "GroupedDesign",
    "Kuk",
    "LimitError",
    "Mangat",
    "MangatSingh",
    "MangatSinghSingh",
    "Misclassification",
    "Moments",
    "Saha",
    "Scrambled",
    "SinghJoarder",
    "SoberanisCruz",
    "SurveyDesign",
    "SurveyError",
    "Triangular",
    "TwoBox",
    "UnrelatedQuestion",
    "Warner",
    "adjust_nonresponse",
    "calibrate",
    "count",
    "datasets",
    "draw",
    "fit_cox",
    "fit_glm",
    "fit_ivreg",
    "gini",
    "inclusion_probs",
    "inequality",
    "joint_probs",
    "list_glm",
    "list_mean",
    "list_sample_size",
    "list_test",
    "mean",
    "median",
    "n",
    "np_curve",
    "np_mean",
    "np_total",
    "np_weights",
    "plot_curve",
    "plot_estimates",
    "plot_forest",
    "plot_histogram",
    "plot_km",
    "plot_weights",
    "post_stratify",
    "prop",
    "quantile",
    "rake",
    "ratio",
    "read_codebook",
    "read_survey",
    "rr_cdf",
    "rr_compare",
    "rr_compliance",
    "rr_glm",
    "rr_mean",
    "rr_posterior",
    "rr_quantile",
    "rr_sample_size",
    "rr_total",
    "rr_transform",
    "rr_var",
    "sd",
    "simulate",
    "standardize",
    "svy_alpha",
    "svy_cdf",
    "svy_chisq",
    "svy_contrast",
    "svy_corr",
    "svy_cox",
    "svy_crosstab",
    "svy_glm",
    "svy_gof",
    "svy_inequality",
    "svy_ivreg",
    "svy_kappa",
    "svy_km",
    "svy_logrank",
    "svy_lorenz",
    "svy_mean",
    "svy_poverty",
    "svy_prop",
    "svy_quantile",
    "svy_ranktest",
    "svy_ratio",
    "svy_summary",
    "svy_table",
    "svy_total",
    "svy_ttest",
    "svy_var",
    "to_excel",
    "to_table",
    "total",
    "trim_weights",
    "var",
    "with_replicates",
]
