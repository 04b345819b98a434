"""Where the charts import `np_curve` from."""

from surveyframe.verbs.kernel import np_curve

__all__ = ["np_curve"]
