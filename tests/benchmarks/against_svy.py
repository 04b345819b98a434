"""svy's time over ours, cold (build the design and estimate) and warm (estimate another column on that design)."""

import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np

import samples
from timing import best_time, detail, heading, row, shown, sized
from workloads import JOBS, LEAST, OTHERS, SLOW_IN_SVY, TARGETS

SIZES = (1_000, 10_000, 1_000_000)


class Cell(NamedTuple):
    text: str
    met: bool
    #: Cold and warm, if it was timed.
    ratios: tuple


def _agree(job, setup, ours, theirs):
    ours, theirs = (frame.fill_nan(None).to_numpy() for frame in (ours.select(job.columns), job.read(theirs)))
    ours, theirs = (values[np.lexsort(np.round(values, 9).T[::-1])] for values in (ours, theirs))
    if len(ours) != len(theirs):  # svy leaves out the levels that a domain lacks
        ours = ours[ours[:, 0] != 0]
        theirs = theirs[theirs[:, 0] != 0]
    comparable = ours[:, 1] > 0  # where we give a null, svy gives 0
    return (
        ours.shape == theirs.shape
        and np.allclose(ours[:, 0], theirs[:, 0], rtol=1e-5)
        and np.allclose(ours[comparable, 1], theirs[comparable, 1], rtol=max(job.tolerance, setup.tolerance))
    )


def measure(setup_name, job_name, rows):
    """The cold and warm ratios, whether the answers agree, and our times."""
    setup, job = samples.SETUPS[setup_name], JOBS[job_name]
    frame = samples.shaped(sized(rows), setup.shape)
    totals = samples.margins(frame)
    state = {}

    def ours():
        state["design"] = setup.ours(frame, totals)
        state["ours"] = job.ours(state["design"], 0)

    def peer():
        state["sample"] = None  # frees the last one first
        state["sample"] = setup.peer(frame, totals)
        state["theirs"] = job.peer(state["sample"], 0, **setup.keywords)

    cold, peer_cold = best_time(ours, runs=5), best_time(peer, runs=2)
    warm = best_time(lambda: job.ours(state["design"], 1), runs=5)
    peer_warm = best_time(lambda: job.peer(state["sample"], 1, **setup.keywords), runs=2)
    return peer_cold / cold, peer_warm / warm, _agree(job, setup, state["ours"], state["theirs"]), (cold, warm)


def _cells(workloads):
    """For each workload, one at each size."""
    cells = defaultdict(list)
    for rows in SIZES:
        for setup, job in sorted(workloads, key=lambda pair: samples.SETUPS[pair[0]].shape):  # each shape is made once
            if rows == SIZES[-1] and (setup, job) in SLOW_IN_SVY:
                cells[setup, job].append(Cell("", True, ()))
                continue
            least = dict(zip(SIZES[1:], TARGETS.get((setup, job), ()), strict=False)).get(rows, LEAST)
            cold, warm, agree, times = measure(setup, job, rows)
            text = f"{shown(cold, least)} / {shown(warm, LEAST, agree=agree)}"
            cells[setup, job].append(Cell(text, agree and cold >= least and warm >= LEAST, (cold, warm)))
            detail(setup, job, f"{rows:,} rows", text, f"{times[0] * 1e3:.2f} / {times[1] * 1e3:.2f} ms")
    return cells


def _spread(ratios):
    worst, values = min(ratios, key=ratios.get), np.array(list(ratios.values()))
    return f"{shown(np.median(values))}; {shown(ratios[worst], LEAST)} ({': '.join(worst)})", (values < LEAST).sum()


def main():
    warnings.simplefilter("ignore")
    cells = _cells([*TARGETS, *OTHERS])
    heading("svy's time over ours: cold / warm", "design", "workload", *(f"{rows:,} rows" for rows in SIZES))
    for workload in TARGETS:
        row(*workload, *(cell.text for cell in cells[workload]))
    print(f"\nOf {len(OTHERS)} other workloads, which the benchmark prints:\n")
    row("rows", "cold: median; least", f"under {LEAST}", "warm: median; least", f"under {LEAST}")
    row(*["---"] * 5)
    for place, rows in enumerate(SIZES):
        timed = {workload: cells[workload][place].ratios for workload in OTHERS if cells[workload][place].ratios}
        row(f"{rows:,}", *(text for side in (0, 1) for text in _spread({key: own[side] for key, own in timed.items()})))
    return all(cell.met for own in cells.values() for cell in own)
