"""Data gives the same results whatever library it comes from, and wherever it enters."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import surveyframe as sf
from surveyframe import SurveyDesign, SurveyError
from surveys import assert_same

LEVELS = ["well", "fair", "ill"]
SAS_ZERO = 16.0**-65


class OwnFrame(pd.DataFrame):
    pass


#: From a pandas frame to the same in another container.
ROUTES = {
    "pandas": lambda frame: frame,
    "subclass": OwnFrame,
    "another index": lambda frame: frame.set_axis(frame.index[::-1]),
    "ArrowDtype": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Table": lambda frame: pa.concat_tables(pa.Table.from_pandas(part) for part in (frame[:2], frame[2:])),
    "RecordBatch": pa.RecordBatch.from_pandas,
    "RecordBatchReader": lambda frame: pa.Table.from_pandas(frame).to_reader(),
}
#: From codes 0, 1 and 2 to a pandas column, and to the clean polars column that means the same.
KINDS = {
    **{
        dtype: (lambda codes, dtype=dtype: pd.Series(codes, dtype=dtype), pl.Series)
        for dtype in ("int8", "uint16", "float32", "float64", "Int32", "Float64", "object")
    },
    **{
        f"text {dtype}": (
            lambda codes, dtype=dtype: pd.Series([LEVELS[code] for code in codes], dtype=dtype),
            lambda codes: pl.Series(LEVELS).gather(codes),
        )
        for dtype in ("object", "string[python]", "string[pyarrow]")
    },
    "bytes": (lambda codes: pd.Series([LEVELS[c].encode() for c in codes]), lambda c: pl.Series(LEVELS).gather(c)),
    "ordered": (
        lambda codes: pd.Series(pd.Categorical.from_codes(codes, LEVELS, ordered=True)),
        lambda codes: pl.Series(LEVELS, dtype=pl.Enum(LEVELS)).gather(codes),
    ),
}
BASE = pl.DataFrame({"id": range(12), "y": np.arange(12.0) ** 1.5 % 7, "w": np.arange(12) % 5 + 1.0})


def results(bring, column):
    """What each place makes of the column `v`. `bring()` gives a frame of `id` and `v`, and `column()` gives `v`."""
    design = SurveyDesign(BASE, weights="w")
    half = design.with_columns(v=column()).data.head(6)
    fit = sf.fit_glm(design.with_columns(v=column()), "y ~ v")
    return {
        "constructor": sf.svy_mean(SurveyDesign(bring()), "~v"),
        "with_columns": sf.svy_mean(design.with_columns(v=column()), "~v"),
        "join": sf.svy_mean(design.join(bring(), on="id"), "~v"),
        "population": sf.svy_total(sf.calibrate(SurveyDesign(half, population=bring()), "~v"), "~y"),
        "totals": sf.svy_total(sf.calibrate(SurveyDesign(half, weights="w"), "~v", totals=bring()), "~y"),
        "draw": sf.svy_total(sf.draw(bring(), 6, seed=1), "~v"),
        "predict": fit.predict(bring()).select("estimate", "std_error"),
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_dtype_and_place_gives_the_same(route, kind):
    rng = np.random.default_rng([list(ROUTES).index(route), list(KINDS).index(kind)])
    codes = [*rng.permutation(3).tolist(), *rng.integers(0, 3, 9).tolist()]
    awkward, clean = (make(codes) for make in KINDS[kind])
    frame = pd.DataFrame({"id": range(12), "v": awkward})

    def column():
        brought = ROUTES[route](frame)
        return (brought.read_all() if route == "RecordBatchReader" else brought)["v"]

    wanted = results(lambda: pl.DataFrame({"id": range(12), "v": clean}), lambda: clean)
    for place, result in results(lambda: ROUTES[route](frame), column).items():
        assert_same(result, wanted[place])
    device = sf.Direct() if clean.dtype.is_numeric() else sf.Misclassification(0.1 + 0.7 * np.eye(3), LEVELS)
    assert device.scramble(column(), seed=1).equals(device.scramble(clean, seed=1))


DAY = datetime.datetime(2020, 1, 2)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (pd.Series([1.5, np.nan, SAS_ZERO]), [1.5, None, 0.0]),
        (pd.Series([2**62 + 1, None, 0], dtype="Int64"), [2**62 + 1, None, 0]),
        (pd.Series([True, None, False], dtype="boolean"), [True, None, False]),
        (pd.Series([True, np.nan, np.False_], dtype=object), [True, None, False]),
        (pd.Series([1, pd.NA, Decimal("2.5")], dtype=object), [1.0, None, 2.5]),
        (pd.Series([1.0, None, "unknown"], dtype=object), ["1", None, "unknown"]),
        (pd.Series([b"\xc3\xa9", np.nan, b"\xe9"]), ["é", None, r"\xe9"]),
        (pd.Series([DAY, None, DAY], dtype="datetime64[s]"), [DAY, None, DAY]),
        (pd.Series([DAY, None, DAY]).dt.tz_localize("UTC"), [(utc := DAY.replace(tzinfo=datetime.UTC)), None, utc]),
        (pd.Series([DAY.date(), None, DAY.date()]), [DAY.date(), None, DAY.date()]),
        (pd.Series(pd.PeriodIndex(["2020-01", None, "2020-02"], freq="M")), ["2020-01", None, "2020-02"]),
        (pd.Series([1.5, np.nan, 0], dtype="Sparse[float]"), [1.5, None, 0.0]),
        (pd.Series([None] * 3), [None] * 3),
        (pd.cut([1, np.nan, 3], [0, 2, 4]), ["(0, 2]", None, "(2, 4]"]),
        (pd.Categorical([1.0, None, SAS_ZERO]), ["1", None, "0"]),
        (pd.Categorical([1, None, "1"]), ["1", None, "1"]),
        (pd.Categorical([None] * 3), [None] * 3),
        (pd.Index([3, 2, 1]), [3, 2, 1]),
        (np.array([1, 2, 3], dtype=">i4"), [1, 2, 3]),
        (np.array([1, np.nan, 0.5], dtype=np.float16), [1.0, None, 0.5]),
        (np.array([b"a", b"b", b"a"]), ["a", "b", "a"]),
        (np.array(["a", "b", "a"]), ["a", "b", "a"]),
        (np.ma.array([1, 99, 3], mask=[False, True, False]), [1, None, 3]),
    ],
)
def test_awkward_columns(values, wanted):
    added = SurveyDesign(BASE.head(3)).with_columns(v=values)
    for design in (added, SurveyDesign(pd.DataFrame({"v": values}))):
        assert design.data["v"].to_list() == wanted


def test_columns_of_any_objects_do_not_stop_the_others():
    frame = pd.DataFrame({"y": [1.0, 5], "lists": [[1, "a"], [2]], "things": [object(), 1], "complex": [1j, 2]})
    frame["dicts"], frame["huge"], frame["arrays"] = [{"a": 1}, {"a": "b"}], [10**50, 1], [np.ones(2), np.ones(3)]
    assert sf.svy_mean(SurveyDesign(frame).filter("~y > 0"), "y")["estimate"].item() == 3


def test_later_edits_do_not_reach_the_design():
    frame, values, matrix = BASE.to_pandas(), np.arange(12.0), np.outer(BASE["w"], [0.5, 1.5]) + np.eye(12, 2)
    frame["g"] = pd.Categorical(LEVELS * 4)
    design = SurveyDesign.from_replicates(frame, weights="w", replicates=matrix, method="other", population=frame)
    design = design.with_columns(z=values).join(frame[["id", "y"]], on="id")
    before = design.to_frame().rows()
    frame.loc[:, ["y", "w"]], values[:], matrix[:] = 1.0, 0, 1
    frame.loc[:, "g"] = "ill"
    assert design.to_frame().rows() == before


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        pl.DataFrame,
        lambda matrix: pl.DataFrame(matrix).to_arrow(),
        lambda matrix: pd.DataFrame(matrix).astype("Float64").rename_axis("row"),
        lambda matrix: pd.DataFrame(np.where(matrix == 0, SAS_ZERO, matrix)),
    ],
)
def test_replicates_in_any_container(convert):
    matrix = BASE["w"].to_numpy()[:, None] * (1 - np.eye(12, 4))
    designs = [
        SurveyDesign.from_replicates(BASE, weights="w", replicates=m, method="jk1") for m in (matrix, convert(matrix))
    ]
    assert designs[1].to_frame().equals(designs[0].to_frame())


def test_unordered_categories_keep_their_sequence_and_cannot_be_ranked():
    frame = BASE.to_pandas().assign(health=pd.Categorical(["ill", "well"] * 6, LEVELS))
    design = SurveyDesign(frame, weights="w")
    same = SurveyDesign(frame.assign(health=frame["health"].cat.as_ordered()), weights="w")
    assert design.schema == design.data.schema == same.schema
    assert design.to_frame().equals(same.to_frame())
    lazy = SurveyDesign(BASE.lazy(), weights="w").join(frame[["id", "health"]], on="id")
    for each in (design, pickle.loads(pickle.dumps(design)), lazy):
        assert sf.svy_mean(each, "~health")["level"].to_list() == LEVELS
        assert_same(sf.svy_mean(each, "~y", by="~health"), sf.svy_mean(same, "~y", by="~health"))
        assert_same(*(sf.svy_glm(d, "health ~ y", family="binomial") for d in (each, same)))
        assert_same(
            *(sf.svy_mean(d, "~factor(health) + as.numeric(health) + I(health == 'ill')") for d in (each, same))
        )
        assert_same(*(sf.fit_glm(d, "y ~ health").predict(pl.DataFrame({"health": ["ill"]})) for d in (each, same)))
        with pytest.raises(SurveyError, match="health"):
            sf.svy_mean(each, "~I(health <= 'fair')")
    recoded = design.with_columns(pl.when(pl.col("id") > 0).then("health").otherwise(pl.lit("absent")))
    assert sf.svy_mean(recoded, "~health")["level"].to_list() == [*LEVELS, "absent"]


def test_a_named_index_is_among_the_columns():
    frame = pd.DataFrame({"psu": [1, 1, 2, 2], 0: [1.0, 2, 3, 4]})
    assert SurveyDesign(frame.set_index("psu"), ids="~psu").columns == ["0", "psu"]
    assert SurveyDesign(frame.set_index("psu", drop=False), ids="~psu").columns == ["psu", "0"]


def test_counts_as_a_pandas_series():
    design = SurveyDesign(pl.DataFrame({"g": ["a", "b"], "h": [0, 1]}))
    population = pd.DataFrame({"g": [b"a", b"a", b"b"], "h": [SAS_ZERO, SAS_ZERO, 1]})
    assert sf.post_stratify(design, "~g", totals=population["g"].value_counts()).weights.to_list() == [2, 1]
    assert sf.post_stratify(design, "~g + h", totals=population.value_counts()).weights.to_list() == [2, 1]
    with pytest.raises(SurveyError, match="several values for 'a'"):
        sf.post_stratify(design, "~g", totals=pd.Series([1, 2, 3], index=["a", "a", "b"]))


def test_pandas_needs_no_pyarrow():
    code = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *a, **k: None if name.split(".")[0] == "pyarrow" else find(name, *a, **k)
import pandas as pd, surveyframe as sf
frame = pd.DataFrame({"g": ["a", None], "c": pd.Categorical(["x", "y"]), "n": pd.array([1, None], dtype="Int8")})
assert sf.SurveyDesign(frame).data.rows() == [("a", "x", 1), (None, "y", None)]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
