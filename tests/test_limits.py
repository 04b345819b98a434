"""Each stated limit of size is refused before its memory is taken."""

import json
import os
import subprocess
import sys

import pytest

import past_limits
from manual import DOCS
from past_limits import CALLS


def test_every_row_of_the_page_has_its_calls():
    table = (DOCS / "limits.md").read_text(encoding="utf-8").split("## Sizes")[1]
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("|")][2:]
    for (what, limits), (name, calls) in zip(rows, CALLS.items(), strict=True):
        assert what.startswith(name)
        assert all(figure in limits for figure in calls), what


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_every_limit_is_refused_under_a_memory_cap():
    # Each thread reserves memory of its own, which would make the cap depend on the machine.
    threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, past_limits.__file__]
    printed = subprocess.run(command, env=os.environ | threads, stdout=subprocess.PIPE, check=True).stdout
    names = [(row, figure) for row, calls in CALLS.items() for figure in calls]
    found = dict(zip(names, json.loads(printed), strict=True))
    assert not {name: outcome for name, outcome in found.items() if outcome[0] != "LimitError"}
