"""Any frame gives a result without NaN, or a SurveyError."""

import contextlib
import datetime
from decimal import Decimal

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import assert_clean

_SMALL = st.integers(0, 3)
_TYPES = [
    (pl.Float64, st.sampled_from([0.0, 1.0, 2.5, -1.0, 1e9, 1e-9, float("nan"), float("inf")])),
    (pl.Float64, st.integers(1, 500).map(lambda value: value / 7)),
    (pl.Float32, _SMALL.map(float)),
    (pl.Int8, st.integers(-128, 127)),
    (pl.Int64, st.integers(0, 1)),
    (pl.UInt64, st.sampled_from([0, 1, 2**64 - 1])),
    (pl.Boolean, st.booleans()),
    (pl.String, st.sampled_from(["a", "b", "", "1"])),
    (pl.Categorical, st.sampled_from(["a", "b"])),
    (pl.Enum(["b", "a", "unused"]), st.sampled_from(["a", "b"])),
    (pl.Decimal(6, 2), _SMALL.map(Decimal)),
    (pl.Date, _SMALL.map(lambda day: datetime.date(2020, 1, 1 + day))),
    (pl.List(pl.Int64), st.lists(_SMALL, max_size=1)),
    (pl.Null, st.none()),
]


@st.composite
def frames(draw):
    height = draw(st.sampled_from([0, 1, 2, 3, 8, 12]))
    columns = []
    for name in ("y", "x", "g"):
        dtype, values = draw(st.sampled_from(_TYPES))
        values = draw(st.sampled_from([values, values, values | st.none(), st.none()]))
        columns.append(pl.Series(name, draw(st.lists(values, min_size=height, max_size=height)), dtype=dtype))
    weights = draw(st.lists(st.sampled_from([2.0, 2.0, 5.0, 0.0]), min_size=height, max_size=height))
    row = pl.int_range(pl.len())
    return pl.DataFrame(columns).with_columns(
        w=pl.Series(weights, dtype=pl.Float64), psu=row % 4, h=row % 2, N=20, p=0.4
    )


DESIGNS = [
    lambda data: SurveyDesign(data),
    lambda data: SurveyDesign(data.lazy(), weights="~w"),
    lambda data: SurveyDesign(data.lazy(), ids="~psu", weights="~w"),
    lambda data: SurveyDesign(data, ids="~psu", strata="~h", weights="~w", fpc="~N", lonely_psu="adjust"),
    lambda data: SurveyDesign(data, probs="~p", joint="deville", lonely_psu="remove"),
    lambda data: SurveyDesign(data, weights="~w").filter(pl.col("psu") > 5),
    lambda data: SurveyDesign(data, ids="~psu", weights="~w").as_replicates(),
    lambda data: SurveyDesign(data, weights="~w").as_replicates("bootstrap", replicates=4, seed=1),
    lambda data: SurveyDesign.from_replicates(data, weights="w", replicates=["psu", "h"], method="brr"),
    lambda data: SurveyDesign(data, ids="~g", strata="~x", weights="~y", lonely_psu="average"),
    lambda data: sf.calibrate(SurveyDesign(data, weights="~w"), "~x", totals={"Intercept": 40, "x": 50}),
    lambda data: sf.rake(SurveyDesign(data, weights="~w"), "~g + h", totals=pl.concat([data] * 2)),
    lambda data: sf.post_stratify(SurveyDesign(data, weights="~w"), "~g", totals=pl.concat([data] * 2)),
    lambda data: sf.trim_weights(SurveyDesign(data, weights="~w"), upper=4),
    lambda data: sf.adjust_nonresponse(SurveyDesign(data), "I(psu > 0) ~ x", method="propensity"),
    lambda data: sf.adjust_nonresponse(SurveyDesign(data), "x ~ g"),
    lambda data: sf.standardize(SurveyDesign(data), "~h", over="~g", shares={0: 1, 1: 2}),
    lambda data: sf.draw(data, 2, method="sampford", size="~x", strata="~g", seed=1),
]
DEVICE = sf.DeviceI(a=[1, 2], b=[0, 1])
CALLS = [
    lambda d, by: sf.svy_mean(d, "~y + x", na_rm=True, by=by, vcov=True),
    lambda d, by: sf.svy_mean(d, "~y", na_rm=True, by=by, deff=True),
    lambda d, by: sf.svy_total(d, "~y", na_rm=True, by=by, interval="skew"),
    lambda d, by: sf.svy_ratio(d, "~y", "~x", na_rm=True, by=by),
    lambda d, by: sf.svy_var(d, "~y", na_rm=True, by=by),
    lambda d, by: sf.svy_corr(d, "~y + x", na_rm=True, by=by),
    *(lambda d, by, m=m: sf.svy_prop(d, "~y", na_rm=True, by=by, method=m) for m in ("logit", "beta", "likelihood")),
    *(lambda d, by, r=r: sf.svy_quantile(d, "~y", q=[0, 0.5], rule=r, na_rm=True, by=by) for r in ("hf3", "hf7")),
    lambda d, by: sf.svy_cdf(d, "~y", at=1, na_rm=True, by=by),
    lambda d, by: sf.svy_table(d, "~y + x", normalize="x", na_rm=True, by=by),
    *(lambda d, by, s=s: sf.svy_chisq(d, "~y + x", statistic=s, by=by) for s in ("F", "adjWald")),
    lambda d, by: sf.svy_ttest(d, "y ~ x", by=by),
    lambda d, by: sf.svy_ranktest(d, "y ~ x", by=by),
    *(lambda d, by, f=f: sf.svy_glm(d, "y ~ x", family=f, by=by) for f in ("gaussian", "binomial", "poisson", "gamma")),
    lambda d, by: sf.fit_glm(d, "y ~ x + g").predict(d.data).drop("y", "x", "g"),
    lambda d, by: sf.fit_glm(d, "y ~ x + g").test("~g", method="lrt"),
    lambda d, by: sf.fit_glm(d, "y ~ x + g").margins("~g"),
    lambda d, by: sf.fit_glm(d, "y ~ x").glance(),
    lambda d, by: sf.svy_contrast(sf.svy_total(d, "~y + x", na_rm=True, vcov=True), {"r": "log(y / x)"}),
    lambda d, by: sf.with_replicates(d, lambda frame, weights: weights.sum(), by=by),
    lambda d, by: sf.svy_summary(d, "~y + x", by=by, test=by is not None),
    lambda d, by: d.summary(),
    lambda d, by: sf.rr_mean(d, "~y", device=sf.Warner(0.7), na_rm=True, by=by),
    lambda d, by: sf.rr_compare(d, "~y", device=DEVICE, na_rm=True, by=by),
    lambda d, by: sf.rr_var(d, "~y", device=DEVICE, na_rm=True, by=by),
    lambda d, by: sf.rr_glm(d, "y ~ x", device=sf.Warner(0.7), family="binomial", by=by),
    lambda d, by: sf.rr_quantile(d, "~y", device=DEVICE, na_rm=True, by=by),
    lambda d, by: sf.np_total(d, "y ~ x", population=pl.concat([d.data] * 3), approach="model", na_rm=True, by=by),
]


@given(frames(), st.sampled_from(DESIGNS), st.sampled_from([None, "~g"]))
def test_odd_frames_give_a_result_or_a_survey_error(data, make, by):
    with contextlib.suppress(SurveyError):
        design = make(data)
        assert repr(design).startswith("SurveyDesign")
        for call in CALLS:
            with contextlib.suppress(SurveyError):
                assert_clean(call(design, by))
