"""Parquet files read lazily, peak memory, and a fresh process. Memory is measured on Linux."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import samples
import surveyframe as sf
from timing import best_time, best_times, heading, row, shown, sized

COLUMNS = ["stratum", "psu", "w", "y0", "area"]
PEAK = "print([line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')][0])"
_CLUSTERED = "sf.SurveyDesign(data, ids='~psu', strata='~stratum', weights='~w')"
_UNCLUSTERED = "sf.SurveyDesign(data, strata='~stratum', weights='~w')"
_SUPPLIED = "sf.SurveyDesign.from_replicates(data, weights='w', replicates='^rep[0-9]+$', method='fay', rho=0.5)"
PRELUDE = "import polars as pl; data = pl.DataFrame({'y': [1., 2, 4], 'psu': [1, 2, 3], 'w': 2.}); "
FIRST_ESTIMATE = {
    "ours": "import surveyframe as sf; sf.svy_mean(sf.SurveyDesign(data, ids='psu', weights='w'), '~y')",
    "svy": "import svy; svy.Sample(data, svy.Design(psu='psu', wgt='w')).estimation.mean('y')",
}


def write(path, millions, *, replicates=False, extra=()):
    base = samples.survey(sized(1_000_000)).select(*COLUMNS, *extra)
    base = (samples.with_replicates(base) if replicates else base).lazy()
    pl.concat([base.with_columns(pl.col("y0") + copy / 100) for copy in range(millions)]).sink_parquet(path)
    return path


def peak_mib(path, design, by, *, lazy=True):
    read = "scan_parquet" if lazy else "read_parquet"
    code = f"import polars as pl, surveyframe as sf; data = pl.{read}({str(path)!r}); "
    code += f"sf.svy_mean({design}, '~y0', by={by!r})"
    return int(subprocess.check_output([sys.executable, "-c", f"{code}; {PEAK}"])) / 1024


def lazy_ratio(path, setup_name, by="area"):
    """Both packages are given the scan, with only the columns in use."""
    setup, results = samples.SETUPS[setup_name], {}

    def ours():
        results["ours"] = sf.svy_mean(setup.ours(pl.scan_parquet(path), None), "~y0", by=by)

    def peer():
        results["svy"] = setup.peer(pl.scan_parquet(path), None).estimation.mean("y0", by=by, **setup.keywords)

    ratio = 1 / best_time(ours, runs=5) * best_time(peer)
    theirs = results["svy"].to_polars()
    theirs = (theirs.sort(by) if by else theirs).select("est", "se")
    return ratio, np.allclose(results["ours"].select("estimate", "std_error"), theirs, rtol=1e-6)


def start_up_ratio():
    runs = [
        partial(subprocess.run, [sys.executable, "-c", PRELUDE + code], check=True) for code in FIRST_ESTIMATE.values()
    ]
    ours, theirs = best_times(*runs, runs=7)
    return theirs / ours


def main():
    heading("Parquet files, read lazily", "workload", "svy's time over ours", "aim", "our peak memory")
    met = []

    def report(name, ratio=None, target=3, peak=None):
        cells = ["", "" if peak is None else f"{shown(peak, most=1024)} MiB"]
        if ratio is not None:
            cells[0] = shown(ratio[0], target, agree=ratio[1])
        met.append((ratio is None or (ratio[1] and ratio[0] >= target)) and (peak is None or peak < 1024))
        row(name, cells[0], target if ratio else "", cells[1])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "survey.parquet")
        write(path, 2)
        report("mean by 50, 2 million rows", lazy_ratio(path, "clustered"), 25, peak_mib(path, _CLUSTERED, "area"))
        report("mean, 2 million rows", lazy_ratio(path, "clustered", None))
        report("mean by 50, 2 million rows, no clusters", lazy_ratio(path, "unclustered"))
        report("mean, 2 million rows, no clusters", lazy_ratio(path, "unclustered", None))
        write(path, 20)
        report("mean by 50, 20 million rows", lazy_ratio(path, "clustered"), 25, peak_mib(path, _CLUSTERED, "area"))
        report("mean by 50, 20 million rows, no clusters", peak=peak_mib(path, _UNCLUSTERED, "area"))
        write(path, 5, replicates=True)
        report("mean by 50, 5 million rows, 80 replicates", peak=peak_mib(path, _SUPPLIED, "area"))
        write(path, 1, extra=["county", "tract"])
        report("mean by 2,000, 1 million rows, in memory", peak=peak_mib(path, _CLUSTERED, "county", lazy=False))
        report("mean by 50,000, 1 million rows, in memory", peak=peak_mib(path, _CLUSTERED, "tract", lazy=False))
    report("a fresh process to its first estimate", (start_up_ratio(), True), 1)
    return all(met)
