"""A geometric mean, added by following the architecture page."""

from dataclasses import dataclass

import numpy as np

import surveyframe as sf
from surveyframe.design.access import schema_of
from surveyframe.formula.terms import resolve_some
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.run import run
from surveyframe.statistics.totals import Ratio


class ExpOfRatio(Ratio):
    def finish(self, totals):
        return np.exp(super().finish(totals))

    def gradient(self, totals):
        return self.finish(totals) * super().gradient(totals)


@dataclass(eq=False)
class GeometricMeans(Descriptive):
    terms: list

    def streams(self, options):
        return True

    def quantities(self, view, options):
        for term in self.terms:
            values, present = view.values(term)
            logs = np.log(np.where(values > 0, values, 1))
            yield Quantity({"term": term.name}, ExpOfRatio(view.domains, [logs, present]), present)


def svy_geometric_mean(design, formula, **keywords):
    return run(design, GeometricMeans(resolve_some(formula, schema_of(design))), Options(**keywords))


def geometric_mean(x, na_rm=False):
    return sf.Aggregate.of("geometric_mean", x, lambda term, schema: GeometricMeans([term]), na_rm=na_rm)
