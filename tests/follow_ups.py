"""The households with times to an event, and R's figures for them (see reference/survival.R)."""

import json
from functools import cache
from pathlib import Path

import polars as pl

from surveys import households

FROM_R = json.loads((Path(__file__).parent / "reference" / "survival.json").read_text(encoding="utf-8"))
TIMES = [5, 8, 12]
NEW_ROWS = pl.DataFrame({"age": [30, 60], "edu": ["school", "degree"], "sex": ["f", "m"]})


@cache
def followed():
    data = households().with_columns(time=(pl.col("spend") / 4).ceil())
    return data.with_columns(entry=(pl.col("time") * (pl.col("visits") % 3) / 4).floor())
