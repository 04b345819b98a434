"""Linear calibration can give negative weights, under which a model's information need not be positive."""

import numpy as np
import pytest

import surveyframe as sf
from surveys import assert_clean, clustered, households


def calibrated(mean_age):
    return sf.calibrate(clustered(), "~age", totals={"Intercept": 6000, "age": 6000 * mean_age})


def test_a_linear_model_keeps_its_sandwich():
    design, data = calibrated(90), households()
    x, y, w = np.column_stack([np.ones(data.height), data["age"]]), data["income"].to_numpy(), design.weights
    gram = x.T @ (x * np.asarray(w)[:, None])
    assert np.linalg.eigvalsh(gram).min() < 0
    point = np.linalg.solve(gram, x.T @ (np.asarray(w) * y))
    influence = np.linalg.solve(gram, x.T * (y - x @ point))
    expected = sf.svy_total(design.with_columns(a=influence[0], b=influence[1]), "~a + b")["std_error"]
    found = sf.svy_glm(design, "income ~ age")
    assert found["estimate"].to_list() == pytest.approx(point)
    assert found["std_error"].to_list() == pytest.approx(expected.to_list())


@pytest.mark.parametrize("mean_age", [62, 70, 80, 90])
def test_no_model_has_an_error_of_zero(mean_age):
    design = calibrated(mean_age)
    for fit in (
        sf.fit_glm(design, "income ~ age + sex"),
        sf.fit_glm(design, "edu ~ age + sex", family="ordinal"),
        sf.fit_glm(design, "edu ~ age", family="multinomial"),
        sf.fit_glm(design, "visits ~ age", family="negative-binomial"),
        sf.fit_cox(design, "Surv(income, employed) ~ age + sex"),
        sf.fit_ivreg(design, "spend ~ income | age"),
    ):
        assert_clean(fit.tidy())
        assert_clean(fit.glance())
        assert not (fit.tidy()["std_error"] == 0).any()
