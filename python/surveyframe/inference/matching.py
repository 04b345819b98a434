"""Matching the rows of several imputations' estimates, which need not have the same domains or levels."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from surveyframe.inference.domains import OVERALL, Domains, distinct
from surveyframe.inference.results import Keys
from surveyframe.numerics.arrays import Ints


def matched(each: Sequence[Keys]) -> tuple[Keys, list[Ints]]:
    """The rows that any imputation has, in order, and the places of each one's rows among them."""
    first = each[0]
    if all(_same(first, other) for other in each[1:]):
        return first, [np.arange(len(first))] * len(each)
    domains, domain_places = _domains([keys.domains for keys in each])
    labels, label_places = _labels(each)
    pairs = [
        np.array([by_domain[keys.domain], by_label[keys.label]])
        for keys, by_domain, by_label in zip(each, domain_places, label_places, strict=True)
    ]
    (domain, label), places = distinct(np.hstack(pairs))
    return Keys(domains, domain, labels, label), np.split(places, np.cumsum([len(keys) for keys in each])[:-1])


def _same(first: Keys, other: Keys) -> bool:
    return (
        (first.domains is other.domains or not first.domains.levels)
        and np.array_equal(first.domain, other.domain)
        and np.array_equal(first.label, other.label)
        and first.labels.keys() == other.labels.keys()
        and all(values.equals(other.labels[name]) for name, values in first.labels.items())
    )


def _domains(each: Sequence[Domains]) -> tuple[Domains, list[Ints]]:
    levels, codes = [], [domains.codes.copy() for domains in each]
    for term in range(len(each[0].levels)):
        tables = [domains.levels[term].to_frame() for domains in each]
        table, places = union(tables, [range(table.height) for table in tables], np.arange(len(each)))
        levels.append(table.to_series())
        for own, place in zip(codes, places, strict=True):
            own[term] = np.append(place, OVERALL)[own[term]]
    joined, found = distinct(np.hstack(codes))
    ends = np.cumsum([domains.size for domains in each])
    return Domains(levels, joined, each[0].overall_label), np.split(found, ends[:-1])


def _labels(each: Sequence[Keys]) -> tuple[dict[str, pl.Series], list[Ints]]:
    if not any(keys.labels for keys in each):
        return {}, [np.arange(keys.label.max(initial=0) + 1) for keys in each]
    # What follows what within a domain gives the order.
    steps = [
        np.unique(
            np.array([keys.label[:-1], keys.label[1:]])[:, keys.domain[:-1] == keys.domain[1:]], axis=1
        ).T.tolist()
        for keys in each
    ]
    owners = np.repeat(np.arange(len(each)), [len(own) for own in steps])
    table, places = union([pl.DataFrame(dict(keys.labels)) for keys in each], [s for own in steps for s in own], owners)
    return {series.name: series for series in table}, places


def union(
    tables: Sequence[pl.DataFrame], runs: Sequence[Iterable[int]], owners: Ints
) -> tuple[pl.DataFrame, list[Ints]]:
    """The tables' distinct rows, and each one's places among them. A run lists its owner's rows in order."""
    if len({tuple(table.schema.items()) for table in tables}) > 1:
        tables = [table.cast({pl.Enum: pl.String}) for table in tables]
    whole = pl.concat(tables, how="diagonal_relaxed")
    rows, starts = whole.rows(), np.cumsum([0, *(table.height for table in tables)])
    order = _in_order(
        rows, [[rows[starts[owner] + row] for row in run] for run, owner in zip(runs, owners, strict=True)]
    )
    place = {row: index for index, row in enumerate(order)}
    places = np.array([place[row] for row in rows], dtype=np.intp)
    return whole[np.unique(places, return_index=True)[1]], np.split(places, starts[1:-1])


def _in_order(rows: Iterable[tuple[Any, ...]], runs: Iterable[Sequence[tuple[Any, ...]]]) -> list[tuple[Any, ...]]:
    """The distinct rows in an order that agrees with every run, and is sorted where the runs leave it open."""
    later, waiting = defaultdict(list), Counter[tuple[Any, ...]]()
    for before, after in {pair for run in runs for pair in pairwise(run)}:
        later[before].append(after)
        waiting[after] += 1
    ranked = sorted(set(rows), key=lambda row: [(value is None, value) for value in row])
    rank = {row: index for index, row in enumerate(ranked)}
    ready, order = [rank[row] for row in ranked if not waiting[row]], []
    while ready:
        order.append(ranked[heapq.heappop(ready)])
        for after in later[order[-1]]:
            waiting[after] -= 1
            if not waiting[after]:
                heapq.heappush(ready, rank[after])
    return order + [row for row in ranked if waiting[row]]  # those on whose order the runs disagree
