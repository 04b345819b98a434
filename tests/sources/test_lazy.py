"""Lazy designs give the eager results, from only the columns that a verb needs."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

import surveyframe as sf
from batches import in_small_batches
from surveyframe import SurveyDesign, SurveyError
from surveyframe.formula.terms import resolve
from surveyframe.inference.estimand import Descriptive
from surveyframe.inference.folds import scan
from surveyframe.inference.folds.fingerprint import Fingerprint
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.run import run
from surveyframe.statistics.totals import Total
from surveyframe.variance.rows import Rows
from surveys import CLUSTERS, DESIGNS, STAGES, assert_same, clustered, households, totals

WARNER = sf.Warner(0.8)
HABIT = sf.Misclassification([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]], ["school", "college", "degree"])
JACKKNIFE = clustered().as_replicates("jkn")

STREAMED = {
    "clustered": clustered,
    "three stages": lambda data: SurveyDesign(data, **STAGES),
    "weights from fpc": lambda data: SurveyDesign(data, **{**STAGES, "weights": None}),
    "zero weights": lambda data: SurveyDesign(data, **{**CLUSTERS, "weights": pl.col("w") * (pl.col("psu") != 2)}),
    "hartley-rao": DESIGNS["hartley-rao"],
    "weights only": DESIGNS["weights only"],
    "stratified": DESIGNS["stratified"],
    "lonely strata": lambda data: SurveyDesign(data, strata=pl.col("age") // 2, weights="~w", lonely_psu="adjust"),
    "averaged strata": lambda data: SurveyDesign(data, strata=pl.col("age") // 2, lonely_psu="average"),
    "jackknife": DESIGNS["jackknife"],
    "bootstrap": DESIGNS["bootstrap"],
    "simple random": lambda data: SurveyDesign(data, population=1000),
    "supplied": lambda data: SurveyDesign.from_replicates(data, **{**JACKKNIFE.replicate_spec, "df": None}),
}
SUMS = [
    lambda d: sf.svy_mean(d, "~income + hours + I(income + 1e9)", na_rm=True, interval="skew"),
    lambda d: sf.svy_mean(d, "~edu + word + income", by="~sex + band", na_rm=True),
    lambda d: sf.svy_total(d, "~word + hours", by="~band", na_rm=True),
    lambda d: sf.svy_ratio(d, "~spend + hours", "~income", by="~word", na_rm=True),
    lambda d: sf.svy_prop(d, "~employed", by="~edu"),
    lambda d: sf.svy_cdf(d, "~age", at=[30, 50]),
    lambda d: sf.svy_table(d, "~word + edu", normalize="edu", na_rm=True),
    lambda d: sf.rr_mean(d, "~employed", device=WARNER, by="~sex"),
    lambda d: sf.rr_total(d, "~income", device=sf.DeviceI(a=[1, 2], b=[0, 5]), by="~band"),
    lambda d: sf.rr_mean(d, "~edu", device=HABIT),
    lambda d: sf.svy_mean(d, "~word + hours", by="~sex + band", na_rm=True, overall=True, vcov=True),
    lambda d: sf.svy_mean(d, "~word + hours", by="~sex", na_rm=True, interval="skew", deff=True),
    lambda d: sf.svy_ratio(d, "~spend", "~hours", by="~band", na_rm=True, deff="replace", overall=True),
    lambda d: sf.rr_mean(d, "~employed", device=WARNER, by="~sex", overall=True, vcov=True),
    lambda d: d.group_by("sex", "band", overall=True).agg(
        sf.prop(), sf.n(), gap=sf.mean("income") - sf.mean("hours", na_rm=True)
    ),
    lambda d: d.group_by("band").agg(sf.sd("hours", na_rm=True), gap=sf.total("income") / sf.count()),
    lambda d: sf.svy_var(d, "~hours + I(income + 1e5) + I(0 * age + 0.1)", by="~band", na_rm=True),
    lambda d: sf.svy_corr(d, "~hours + income + age", na_rm=True),
    lambda d: sf.svy_ttest(d, "hours ~ I(visits > 2)", by="~sex", na_rm=True),
    lambda d: sf.svy_ttest(d, "hours ~ 1", na_rm=True),
    lambda d: sf.svy_chisq(d, "~word + sex", by="~band", na_rm=True, overall=True),
]


@pytest.fixture
def data():
    # Sorted so that new levels and domains keep turning up, earlier in the alphabet than those seen.
    word = pl.when(pl.col("visits") != 2).then(pl.format("v{}", pl.col("visits").clip(0, 4)))
    frame = JACKKNIFE.to_frame().with_columns(word=word, band=pl.when(pl.col("age") > 22).then(pl.col("age") // 25))
    return frame.sort("word", "band", descending=True)


@pytest.fixture
def streaming_only(monkeypatch):
    """Small batches, and no way to read everything at once."""
    return in_small_batches(monkeypatch, rows=60, parts=2)


@pytest.mark.usefixtures("streaming_only")
@pytest.mark.parametrize(("kind", "changed"), [(kind, turn % 2 == 0) for turn, kind in enumerate(STREAMED)])
def test_sums_are_streamed(data, kind, changed):
    designs = [STREAMED[kind](frame) for frame in (data, data.lazy())]
    if changed:
        bonus = pl.DataFrame({"sex": ["m", "f"], "bonus": [3, 5]})
        designs = [
            d.filter(pl.col("visits") < 4, pl.col("region") != "r1")
            .join(bonus, on="sex")
            .with_columns(income=pl.col("income") + pl.col("bonus"), unused=pl.col("age").rank())
            for d in designs
        ]
    for call in SUMS:
        assert_same(*map(call, designs), tolerance=1e-5 if call is SUMS[0] else 1e-8)


@pytest.mark.usefixtures("streaming_only")
def test_missing_values_are_counted_over_all_batches(data):
    with pytest.raises(SurveyError, match=f"'hours' has {data['hours'].null_count()} missing"):
        sf.svy_mean(clustered(data.lazy()), "~hours")


@pytest.mark.parametrize(("kind", "passes"), [("clustered", 1), ("supplied", 1), ("weights only", 2)])
def test_plausible_values_share_their_passes(data, streaming_only, kind, passes):
    values = {"y": ["income", "spend", "age"], "group": ["sex", "word", "region"]}
    designs = [STREAMED[kind](frame).with_imputations(values).filter(pl.col("y") > 15) for frame in (data, data.lazy())]
    assert_same(*(sf.svy_total(design, "~y + edu", by="~group", overall=True) for design in designs))
    assert len(streaming_only) == passes


def test_batches_shrink_when_an_estimand_has_many_columns(data, monkeypatch):
    in_small_batches(monkeypatch, rows=1000)
    monkeypatch.setattr(scan, "MOST_VALUES", 2_000)
    monkeypatch.setattr(scan, "_FEWEST_ROWS", 1)
    lengths, of = [], Fingerprint.of
    monkeypatch.setattr(Fingerprint, "of", lambda frame: lengths.append(frame.height) or of(frame))
    assert_same(*(sf.svy_corr(clustered(frame), "~age + income + spend + visits") for frame in (data, data.lazy())))
    assert max(lengths) < data.height / 2


@dataclass(eq=False)
class Claimed(Descriptive):
    """Says that it streams, though `make` looks at other rows."""

    terms: list
    make: Callable

    def streams(self, options):
        return True

    def quantities(self, view, options):
        yield self.make(view, view.values(self.terms[0])[0])


def total(view, values, **keywords):
    return Quantity({"term": "y"}, Total(view.domains, [values], **keywords))


def in_halves(view, y):
    groups = view.domains.within((y > np.median(y)).astype(np.intp), 2)
    return Quantity({"level": pl.Series(["low", "high"])}, Total(groups, [None]))


def per_row(view, y):
    quantity = total(view, y)
    quantity.finish = lambda found: replace(found, estimate=found.estimate / len(view.rows))
    return quantity


ACROSS_ROWS = {
    "centred": lambda view, y: total(view, (y - y.mean()) ** 2),
    "above the mean": lambda view, y: total(view, y > y.mean()),
    "top-coded": lambda view, y: total(view, np.minimum(y, np.quantile(y, 0.99))),
    "the greatest": lambda view, y: total(view, y == y.max()),
    "the first": lambda view, y: total(view, np.arange(len(y)) == 0),
    "lagged": lambda view, y: total(view, np.roll(y, 1)),
    "groups": in_halves,
    "a constant": lambda view, y: total(view, y, scale=1 / view.rows.weights.sum()),
    "a last word": per_row,
}


@pytest.mark.parametrize("make", ACROSS_ROWS)
@pytest.mark.parametrize("kind", ["clustered", "weights only", "supplied"])
@pytest.mark.parametrize("rows", [60, 1000])
def test_a_false_claim_to_stream_gives_the_eager_result(data, monkeypatch, make, kind, rows):
    in_small_batches(monkeypatch, rows=rows, may_collect=True)
    estimand = Claimed(resolve("~income", data), ACROSS_ROWS[make])
    assert_same(*(run(STREAMED[kind](frame), estimand, Options(by="~sex")) for frame in (data, data.lazy())))


@pytest.mark.parametrize("kind", ["clustered", "weights only", "supplied"])
def test_other_verbs_and_steps_match(data, kind):
    centred = pl.col("age") - pl.col("age").mean()
    designs = [
        STREAMED[kind](frame).filter(pl.col("age") > 20).with_columns(centred=centred) for frame in (data, data.lazy())
    ]
    for call in (
        lambda d: sf.svy_mean(d, "~centred + edu", by="~sex", vcov=True),
        lambda d: sf.svy_total(d, "~income + edu", by="~sex", vcov=True),
        lambda d: sf.svy_mean(d, "~income", deff=True),
        lambda d: sf.svy_mean(d.filter(pl.col("age") > 99), "~income + sex"),
        lambda d: sf.svy_mean(d.filter(pl.col("age") > 99), "~income", by="~sex"),
        lambda d: sf.svy_quantile(d, "~income"),
        lambda d: sf.svy_glm(d, "income ~ centred"),
        lambda d: sf.svy_mean(sf.rake(d, "~edu + sex", totals=totals("edu", "sex")), "~income"),
        lambda d: d.summary(),
        lambda d: d.to_frame(),
    ):
        assert_same(*map(call, designs))


def test_only_the_named_columns_are_read(tmp_path):
    households().write_parquet(tmp_path / "survey.parquet")
    source = pl.scan_parquet(tmp_path / "survey.parquet").with_columns(poison=pl.col("sex").cast(pl.Int64))
    design = clustered(source).with_columns(worse=pl.col("poison") + 1).filter(pl.col("age") > 30)
    eager = clustered().filter(pl.col("age") > 30)
    assert "lazy" in repr(design)
    for verb in (sf.svy_mean, sf.svy_quantile):
        assert_same(verb(design, pl.selectors.starts_with("inc")), verb(eager, "~income"))
    with pytest.raises(SurveyError, match="conversion"):
        sf.svy_mean(design, "~worse")


def test_a_query_may_give_its_rows_in_any_order():
    source = households().lazy().sort(pl.int_range(pl.len()).shuffle())
    lazy, eager = (
        sf.calibrate(clustered(frame), "~edu + age", totals=totals("edu", "age")) for frame in (source, households())
    )
    assert_same(sf.svy_mean(lazy, "~income"), sf.svy_mean(eager, "~income"))


def test_runs_give_the_same_bits(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"psu": rng.integers(0, 90, 700_000), "g": rng.integers(0, 5, 700_000), "y": rng.normal(size=700_000)}
    pl.DataFrame(columns).write_parquet(tmp_path / "large.parquet", row_group_size=50_000)
    first, *others = (
        sf.svy_mean(SurveyDesign(pl.scan_parquet(tmp_path / "large.parquet"), ids="~psu"), "~y", by="~g")
        for _ in range(3)
    )
    assert all(first.equals(other) for other in others)
    assert_same(first, sf.svy_mean(SurveyDesign(pl.DataFrame(columns), ids="~psu"), "~y", by="~g"))


def test_bad_lazy_designs_are_refused():
    with pytest.raises(SurveyError, match="fewer than"):
        sf.svy_mean(SurveyDesign(households().lazy(), population=10), "~income")
    with pytest.raises(SurveyError, match="no rows"):
        sf.svy_mean(clustered(households().clear().lazy()), "~income")
    with pytest.raises(SurveyError, match="'w'"):
        sf.svy_mean(clustered(households().lazy().with_columns(w=pl.col("hours"))), "~income")


def test_batches_are_freed_without_the_garbage_collector(data, monkeypatch):
    """Arrays caught in a reference cycle would pile up, batch after batch."""
    in_small_batches(monkeypatch, rows=60)
    for kind in ("clustered", "weights only", "supplied"):
        design = STREAMED[kind](data.lazy()).filter(pl.col("age") > 20)
        sf.svy_mean(design, "~income + edu", by="~sex")
        gc.collect()
        gc.disable()
        try:
            sf.svy_mean(design, "~income + edu", by="~sex")
            before = sum(isinstance(item, Rows) for item in gc.get_objects())
            gc.collect()
            assert sum(isinstance(item, Rows) for item in gc.get_objects()) == before
        finally:
            gc.enable()


def test_posteriors_stay_with_their_rows_when_the_order_changes_between_reads():
    answers = pl.LazyFrame({"z": [1] * 40 + [0] * 60}).select(pl.col("z").shuffle())
    result = sf.rr_posterior(SurveyDesign(answers), "~z", device=sf.Warner(0.75))
    # Bayes' rule at the estimated share of 0.3.
    assert np.allclose(result["z_posterior"], np.where(result["z"], 0.3 * 0.75 / 0.4, 0.3 * 0.25 / 0.6), atol=1e-6)
