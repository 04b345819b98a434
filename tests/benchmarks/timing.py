"""Timing, and printing the results. Standard output is for the page of the docs, and standard error has the details."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

#: Set by run.py for each section's process.
SMOKE, CPU = (bool(os.environ.get(f"BENCHMARK_{name}")) for name in ("SMOKE", "CPU"))
_clock = time.process_time if CPU else time.perf_counter
_R = """
if (!all(sapply(c({packages}), function(p) suppressMessages(require(p, character.only = TRUE))))) quit()
data <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
clustered <- function() svydesign(~psu, strata = ~stratum, weights = ~w, data = data)
timed <- function() system.time(found <<- {{ {call} }})[["{clock}"]]
seconds <- timed()
if (seconds < 1) seconds <- min(seconds, timed())
cat(sprintf("%.15g", c(seconds, {answer})))
"""


def sized(rows):
    """A smoke test cuts the large sizes a hundredfold, but not below 2,000 rows."""
    return min(rows, max(rows // 100, 2000)) if SMOKE else rows


def _seconds(call):
    start = _clock()
    call()
    return _clock() - start


def best_times(*calls, runs=3, budget=0.05):
    """The least seconds of each call. They take turns, so that a busy machine slows all alike.

    Quick calls repeat until `budget` seconds are spent; slow ones stop short of `runs` after 0.3 seconds a run.
    """
    gc.collect()
    rounds, spent = [], 0
    while not rounds or (not SMOKE and (spent < budget or (len(rounds) < runs and spent < 0.3 * runs * len(calls)))):
        rounds.append([_seconds(call) for call in calls])
        spent += sum(rounds[-1])
    return [min(times) for times in zip(*rounds, strict=True)]


def best_time(call, runs=3):
    return best_times(call, runs=runs)[0]


def timed(call, runs=3):
    """The least seconds, and the call's result."""
    last = {}
    return best_time(lambda: last.update(result=call()), runs), last["result"]


def peak_bytes(call):
    """The peak of numpy's and Python's memory."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_r(frame, call, answer, packages=("survey",)):
    """The seconds of R's `call` on `data`, and the `answer` from `found`. None if R or a package is absent."""
    if not shutil.which("Rscript"):
        return None
    names, clock = ", ".join(map(repr, packages)), "user.self" if CPU else "elapsed"
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "time.R")
        frame.write_csv(data)
        script.write_text(_R.format(packages=names, call=call, answer=answer, clock=clock), encoding="utf-8")
        output = subprocess.run(["Rscript", script, data], stdout=subprocess.PIPE, text=True, check=True).stdout
    numbers = [float(number) for number in output.split()]
    return (numbers[0], numbers[1:]) if numbers else None


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def detail(*cells):
    print("    " + " | ".join(map(str, cells)), file=sys.stderr, flush=True)


def shown(ratio, least=0, most=float("inf"), *, agree=True):
    """In bold where it misses its target."""
    text = f"{ratio:,.0f}" if ratio >= 9.95 else f"{ratio:.1f}"
    return (text if least <= ratio <= most else f"**{text}**") + ("" if agree else " **answers differ**")
