"""Replicate files, DuckDB, Spark, and what takes several passes over 20 million rows. Spark is skipped if absent."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import large_files
import samples
import surveyframe as sf
from surveyframe.sources.engines import spark_frame
from timing import best_time, best_times, heading, row, shown

_FROM_FILE = {
    "logistic model, 12 terms": "sf.svy_glm(design, 'b0 ~ x0 + x1 + x2 + age + race', family='binomial')",
    "median by 50": "sf.svy_quantile(design, '~y0', q=0.5, by='area')",
    "raking, and a mean by 50": "sf.svy_mean(sf.rake(design, '~age + race + sex', totals=totals), '~y0', by='area')",
}


def mean_by_50(data):
    return sf.svy_mean(samples.clustered(data), "~y0", by="area")


def agree(*results):
    return np.allclose(*(result.select("estimate", "std_error") for result in results), rtol=1e-9, atol=0)


def replicate_files(folder):
    frame, path = (
        samples.with_replicates(samples.survey(1_000_000).select(large_files.COLUMNS)),
        folder / "reps.parquet",
    )
    whole = frame.with_columns(pl.col("^(w|rep.*)$").round().cast(pl.Int32))
    for name, data, target in (("Int32", whole, 2), ("Float64", frame, 1.5)):
        data.write_parquet(path, compression="zstd")
        ratio, same = large_files.lazy_ratio(path, "80 replicates")
        row(f"mean by 50, 80 {name} replicates from parquet", f"svy's time over ours: {shown(ratio, target)}")
        yield same and ratio >= target


def on_duckdb(path):
    sources = duckdb.connect().read_parquet(str(path)), pl.scan_parquet(path)
    ours, scan = best_times(*(lambda data=data: mean_by_50(data) for data in sources), runs=3)
    row("mean by 50 on DuckDB, 20 million rows", f"{ours / scan:.1f} times the parquet scan (at most 3)")
    return ours <= 3 * scan and agree(*map(mean_by_50, sources))


def from_file(path):
    totals = samples.margins(pl.read_parquet(path, columns=["w", "age", "race", "sex"]))
    totals = {name: {level: float(total) for level, total in own.items()} for name, own in totals.items()}
    start = f"import polars as pl, surveyframe as sf; totals = {totals}; data = pl.scan_parquet({str(path)!r})"
    start += "; design = sf.SurveyDesign(data, ids='~psu', strata='~stratum', weights='~w')"
    mean = best_time(lambda: mean_by_50(pl.scan_parquet(path)))
    for name, call in _FROM_FILE.items():
        began = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", f"{start}; {call}; {large_files.PEAK}"])) / 1024
        means = (time.perf_counter() - began) / mean
        row(f"{name}, 20 million rows", f"{peak:,.0f} MiB (at most 1,024); the time of {means:.0f} means by 50")
        yield peak <= 1024


def on_spark(paths):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    sizes, unpickled, same = [], spark_frame._unpickled, True
    spark_frame._unpickled = lambda sent: sizes.append(len(sent)) or unpickled(sent)
    try:
        for name, path, megabytes in (("2", paths[0], 128), ("20", paths[1], 128), ("20", paths[1], 16)):
            session.conf.set("spark.sql.files.maxPartitionBytes", f"{megabytes}m")
            data = session.read.parquet(str(path))
            same &= agree(mean_by_50(data), mean_by_50(pl.scan_parquet(path)))
            parts = data.rdd.getNumPartitions()
            row(
                f"mean by 50 on Spark, {name} million rows in {parts} partitions",
                f"{sizes[-1] / 1e6:.1f} MB to the driver",
            )
    finally:
        spark_frame._unpickled = unpickled
        session.stop()
    return same and max(sizes) <= 1.1 * min(sizes)


def main():
    heading("Engines, and several passes over a file", "workload", "result")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        met = list(replicate_files(folder))
        small = large_files.write(folder / "2.parquet", 2)
        large = large_files.write(folder / "20.parquet", 20, extra=["b0", "x0", "x1", "x2", "age", "race", "sex"])
        met += [on_duckdb(large), *from_file(large)]
        if importlib.util.find_spec("pyspark"):
            met.append(on_spark([small, large]))
    return all(met)
