"""Lazy designs that must do their work in small batches."""

import polars as pl
import pytest

from surveyframe.inference.folds import scan
from surveyframe.sources.engines import base
from surveyframe.sources.engines.polars_query import PolarsQuery


def in_small_batches(monkeypatch, *, rows=37, parts=1, may_collect=False):
    """Gives a list that grows by one with each pass over a LazyFrame. Its `parts` are folded apart, then merged."""
    passes = []

    def fold(source, columns, fold):
        passes.append(columns)
        frame = source.query.select(pl.selectors.by_name(columns)).collect()
        pieces = frame.iter_slices(max(-(-frame.height // parts), 1))
        states = [base.folded(piece.iter_slices(rows), fold) for piece in pieces]
        return fold.merge(states) if len(states) > 1 else next(iter(states), None)

    monkeypatch.setattr(base, "BATCH_VALUES", 1)
    monkeypatch.setattr(scan, "FITS", 0)
    monkeypatch.setattr(scan._Watched, "least", lambda fold, state: 1)
    monkeypatch.setattr(PolarsQuery, "_fold", fold)
    if not may_collect:
        monkeypatch.setattr(PolarsQuery, "_read", lambda *_: pytest.fail("the rows were collected"))
    return passes
