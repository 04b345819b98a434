"""A frame, a scan, DuckDB and Spark give the same results. Spark's tests are skipped where it is not installed."""

import os
import pickle
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest

import surveyframe as sf
from surveyframe import LimitError, SurveyDesign, SurveyError
from surveyframe.inference.folds import scan
from surveyframe.sources.engines import base, spark_frame
from surveys import EDUCATION, assert_same, clustered, households, totals

HALVES = clustered().as_replicates("bootstrap", replicates=4, seed=3)
# Dots, quotes and patterns in the names; nulls in an outcome and in a domain; and a NaN.
DATA = (
    HALVES.to_frame()
    .rename({"income": "net.income", "psu": "psu.id", "spend": 'the "^spend$" `x`'})
    .with_columns(
        band=pl.when(pl.col("age") > 22).then(pl.col("age") // 25),
        hours=pl.when(pl.col("age") != 40).then("hours").otherwise(float("nan")),
    )
)
CLUSTERS = {"ids": "psu.id", "strata": "~region", "weights": "~w"}
SPEND = pl.selectors.ends_with("`x`")

VERBS = {
    "means": lambda data: sf.svy_mean(
        SurveyDesign(data, **CLUSTERS).filter(pl.col("age") > 19).with_columns(double=2 * pl.col("visits")),
        ["net.income", "hours", "edu", "double", SPEND],
        by="~sex + band",
        overall=True,
        na_rm=True,
    ),
    "agg with plausible values": lambda data: (
        SurveyDesign(data, **CLUSTERS)
        .with_imputations({"y": ["net.income", "age"]})
        .group_by("edu")
        .agg(sf.prop(), gap=sf.mean("y") - sf.mean("hours", na_rm=True))
    ),
    "replicates": lambda data: sf.svy_prop(SurveyDesign.from_replicates(data, **HALVES.replicate_spec), "~edu"),
    "raked, without clusters": lambda data: sf.svy_mean(
        sf.rake(SurveyDesign(data, strata="~region", weights="~w"), "~sex", totals=totals("sex")),
        "net.income",
        by="~edu",
        vcov=True,
    ),
    "quantiles": lambda data: sf.svy_quantile(SurveyDesign(data, **CLUSTERS), "~hours", by="~sex", na_rm=True),
    "glm": lambda data: sf.svy_glm(SurveyDesign(data, **CLUSTERS), "`net.income` ~ hours + edu"),
    "collected": lambda data: sf.svy_ranktest(SurveyDesign(data, **CLUSTERS), "hours ~ edu", na_rm=True),
}


@pytest.fixture(scope="module")
def spark():
    """`SURVEYFRAME_SPARK=connect` tests Spark Connect, and `classic` fails where Spark is missing."""
    wanted = os.environ.get("SURVEYFRAME_SPARK")
    sql = __import__("pyspark.sql").sql if wanted else pytest.importorskip("pyspark.sql")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(sf.__file__).parents[1]))
        builder = sql.SparkSession.builder
        builder = builder.remote("local[2]") if wanted == "connect" else builder.master("local[2]")
        settings = {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "ui.enabled": "false"}
        settings |= {"connect.grpc.binding.address": "127.0.0.1", "ui.showConsoleProgress": "false"}
        settings |= {"sql.shuffle.partitions": "2", "sql.execution.arrow.maxRecordsPerBatch": "40"}
        session = builder.config(map={f"spark.{name}": value for name, value in settings.items()}).getOrCreate()
        yield session
        session.stop()


def as_parts(folder):
    """Three files, of which one is empty."""
    for number, part in enumerate([DATA.head(90), DATA.clear(), DATA.slice(90)]):
        part.write_parquet(folder / f"{number}.parquet")
    return str(folder / "*.parquet")


def in_duckdb(files):
    connection = duckdb.connect()
    connection.sql("CREATE TYPE education AS ENUM ('school', 'college', 'degree')")
    return connection.read_parquet(files).project("* REPLACE (edu::education AS edu)")


def in_spark(session):
    """Spark has no ordered categories. Partitioning by two values leaves some partitions empty."""
    arrow = DATA.with_columns(pl.col(pl.Enum).cast(pl.String)).to_arrow(compat_level=pl.CompatLevel.oldest())
    return session.createDataFrame(arrow).repartition(3, "sex").cache()


@pytest.mark.filterwarnings("ignore")  # Spark's own, about its sockets and about pandas
@pytest.mark.parametrize("engine", ["scan", "duckdb", "spark"])
def test_every_engine_gives_the_results_of_a_frame(engine, tmp_path, request, monkeypatch):
    monkeypatch.setattr(base, "BATCH_VALUES", 600)
    monkeypatch.setattr(scan, "FITS", 0)
    frame = DATA
    if engine == "spark":
        data, frame = in_spark(request.getfixturevalue("spark")), DATA.cast({"edu": pl.String})
    else:
        data = (pl.scan_parquet if engine == "scan" else in_duckdb)(as_parts(tmp_path))
    assert SurveyDesign(data).schema == frame.schema
    for verb in VERBS.values():
        assert_same(verb(data), verb(frame), tolerance=1e-9)
    with pytest.raises(SurveyError, match=r"^'hours' has 3\d missing values"):
        sf.svy_mean(SurveyDesign(data, **CLUSTERS), "~hours")
    with pytest.raises(sf.DesignError, match=r"^weights column 'hours' has \d+ missing"):
        sf.svy_mean(SurveyDesign(data, weights="~hours"), "~age")


@pytest.mark.filterwarnings("ignore")
def test_what_spark_sends_the_driver_does_not_grow_with_rows_or_partitions(spark, monkeypatch):
    sizes, loads = [], pickle.loads
    monkeypatch.setattr(spark_frame, "_unpickled", lambda sent: sizes.append(len(sent)) or loads(sent))
    for rows, parts in ((5_000, 2), (200_000, 35)):
        data = spark.range(rows, numPartitions=parts).selectExpr("id % 100 AS psu", "id % 7 AS g", "sin(id) AS y")
        assert sf.svy_mean(SurveyDesign(data, ids="~psu"), "~y", by="~g")["n"].sum() == rows
    assert len(sizes) == 2
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.filterwarnings("ignore")
def test_spark_failures_and_limits(spark):
    broken = spark.range(100, numPartitions=2).selectExpr(
        "id", "CASE WHEN id = 99 THEN raise_error('bad') ELSE 1 END y"
    )
    with pytest.raises(SurveyError, match=r"Cannot read the Spark DataFrame.*bad"):
        sf.svy_mean(SurveyDesign(broken, ids="~id"), "~y")
    importing = spark.range(9).mapInArrow(lambda batches: __import__("not_installed"), "id long")
    with pytest.raises(SurveyError, match="No module named 'not_installed'"):
        sf.svy_mean(SurveyDesign(importing), "~id")
    with pytest.raises(SurveyError, match="no rows"):
        sf.svy_mean(SurveyDesign(spark.range(0)), "~id")
    with pytest.raises(LimitError, match="1,000,000,000 values"):
        SurveyDesign(spark.range(10**8).selectExpr(*(f"id AS c{n}" for n in range(200)))).to_frame()


def test_duckdb_types():
    relation = duckdb.connect().sql(
        "SELECT i::HUGEINT AS huge, (i / 4)::DECIMAL(9, 2) AS money, to_days(i::INT) AS stay, i % 2 = 0 AS even,"
        " i AS EVEN, ['b', 'a'][i % 2 + 1]::ENUM('b', 'a', 'unused') AS kind FROM range(4) t(i)"
    )
    design = SurveyDesign(relation).with_columns(days=pl.col("stay").dt.total_days())
    found = sf.svy_total(design, "~huge + money + days + even + EVEN + kind")
    assert found["estimate"].to_list() == [6, 1.5, 6, 2, 6, 2, 2, 0]
    assert found["level"].drop_nulls().to_list() == ["b", "a", "unused"]


def test_a_relation_as_a_population_keeps_its_enum(tmp_path):
    relation = in_duckdb(as_parts(tmp_path))
    assert SurveyDesign(relation).data.schema["edu"] == EDUCATION
    weighted = sf.post_stratify(SurveyDesign(households().head(100)), "~edu", totals=relation)
    assert weighted.weights.sum() == pytest.approx(DATA.height)


def test_a_failure_after_many_batches_gives_no_result(monkeypatch):
    monkeypatch.setattr(base, "BATCH_VALUES", 40_000)
    connection = duckdb.connect()
    relation = connection.sql("SELECT i % 9 AS psu, if(i < 900000, i, error('bad row')) AS y FROM range(999999) t(i)")
    design = SurveyDesign(relation, ids="~psu")
    with pytest.raises(SurveyError, match=r"Cannot read the DuckDB relation.*bad row"):
        sf.svy_mean(design, "~y")
    connection.close()
    with pytest.raises(SurveyError, match=r"Cannot read the DuckDB relation.*closed"):
        sf.svy_mean(design, "~y")


def test_a_file_that_is_gone_or_cut(tmp_path):
    design = SurveyDesign(pl.scan_parquet(as_parts(tmp_path)), **CLUSTERS)
    (tmp_path / "2.parquet").write_bytes((tmp_path / "2.parquet").read_bytes()[:-900])
    with pytest.raises(SurveyError, match="the lazy frame"):
        sf.svy_mean(design, "~age")
    with pytest.raises(SurveyError, match="the lazy frame"):
        sf.svy_mean(SurveyDesign(pl.scan_parquet(tmp_path / "absent.parquet")), "~age")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT i % 3 AS g, random() AS y FROM range(50) t(i)",
        "SELECT (random() * 3)::INT AS g, i / 2 AS y FROM range(50) t(i)",
        "SELECT i % 3 AS g, rank() OVER (ORDER BY r) / 2 AS y FROM (SELECT i, random() AS r FROM range(50) t(i))",
        "SELECT uuid()::VARCHAR AS g, i AS y FROM range(50) t(i)",
    ],
)
def test_rows_that_change_between_passes_are_refused(query, monkeypatch):
    monkeypatch.setattr(scan, "FITS", 0)
    design = SurveyDesign(duckdb.connect().sql(query))
    for call in (
        lambda: sf.svy_mean(design, "~y", by="~g"),
        lambda: sf.svy_var(design, "~y", by="~g"),
        lambda: sf.svy_quantile(design, "~y", by="~g"),
        lambda: sf.svy_glm(design, "y ~ g"),
    ):
        with pytest.raises(SurveyError, match="changed between two readings"):
            call()


def test_what_must_be_collected_is_refused_at_once_past_the_limit():
    columns = ", ".join(f"i AS c{n}" for n in range(100))
    design = SurveyDesign(duckdb.connect().sql(f"SELECT {columns} FROM range(1000000000000) t(i)"))
    with pytest.raises(LimitError, match="over 10,000,000 rows"):
        design.to_frame()


def test_a_union_column_is_text():
    relation = duckdb.sql("select range as y, union_value(a := range % 2) as u from range(4)")
    assert sf.svy_total(SurveyDesign(relation), "~y", by="u").select("u", "estimate").rows() == [("0", 2), ("1", 4)]


@pytest.mark.filterwarnings("ignore")
def test_spark_types(spark):
    columns = "id", "timestamp_seconds(id % 2) AS at", "interval 1 month AS term", "make_interval(1, 2) AS span"
    design = SurveyDesign(spark.range(4).selectExpr(*columns), ids="~id")
    found = sf.svy_total(design, "~id", by="~at + term")
    assert found.select(pl.col("at").dt.epoch("s"), "estimate").rows() == [(0, 2), (1, 4)]
