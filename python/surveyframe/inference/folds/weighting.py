"""Solving a lazy design's weighting steps, after which each is an operation on one row at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from surveyframe.design.access import changed, states_of, weighted
from surveyframe.design.operations import Operation
from surveyframe.design.sample import Sample
from surveyframe.design.survey_design import SurveyDesign
from surveyframe.design.weighting.plans import Reached, ToTotals, Weighting, reached
from surveyframe.errors import ConvergenceError
from surveyframe.formula.columns import combine
from surveyframe.inference.folds.lockstep import Ask, together
from surveyframe.inference.folds.scan import Batch, Scan
from surveyframe.inference.folds.tallies import Cells, Sheet, Table, Tally, tallied
from surveyframe.numerics.arrays import Floats
from surveyframe.statistics.totals import Total
from surveyframe.variance.residuals import Regression
from surveyframe.variance.rows import Groups
from surveyframe.variance.steps import Replicate, Step


def weighted_to_totals(design: SurveyDesign, plan: ToTotals) -> SurveyDesign:
    """`weighted`, which on a lazy design checks the targets a batch at a time."""
    if any(isinstance(state, Sample) for state in states_of(design)):
        return weighted(design, plan)
    result = changed(design, plan.operation)
    scan = Scan.of(states_of(result)[:1], ())
    if scan is None or scan.is_small:
        return weighted(design, plan)
    with_weights(scan)
    return result


def with_weights(scan: Scan) -> Scan:
    """The scan, once it knows every row's final weight."""
    operations = [list(own) for own in scan.reader.operations]
    if scan.reader.batching.counts_first:
        scan = tallied(scan.knowing(operations=[[]]), lambda batch: Sheet())[0]
    for place, turn in enumerate(zip(*operations, strict=True)):
        if plans := {number: each.plan for number, each in enumerate(turn) if isinstance(each, Weighting)}:
            scan, solved = _solved(scan.knowing(operations=[own[:place] for own in operations]), plans)
            for number, operation in zip(plans, solved, strict=True):
                operations[number][place] = operation
    return scan.knowing(operations=operations)


def _solved(scan: Scan, plans: dict[int, Any]) -> tuple[Scan, list[Operation]]:
    """`plans` are by imputation. Each is solved for the full sample, then for each replicate."""
    scan, summed = tallied(scan, partial(_sheet, plans))
    samples, steps, owners, jobs = scan.reader.batch().samples, {}, [], []
    for number, plan in plans.items():
        steps[number], columns = _on_cells(plan, samples[number], summed.tables[number])
        owners += [(number, column) for column in range(len(columns))]
        jobs += [partial(_solution, plan, steps[number], weights) for weights in columns]
    found = together(
        jobs, lambda asked: scan.total(partial(_answers, plans, steps, [(*owners[n], q) for n, q in asked]))
    )
    operations: list[Operation] = []
    for number, plan in plans.items():
        solutions = [solution for (owner, _), solution in zip(owners, found, strict=True) if owner == number]
        operations.append(Weighting(partial(_applied, plan, steps[number], solutions), plan.columns, True, plan=plan))
        operations[-1].apply(samples[number])  # raises what a solver met
    return scan, operations


def _sheet(plans: dict[int, ToTotals], batch: Batch) -> Sheet:
    """In each cell of the plan's categoricals: the rows, the weights, and each replicate's weights."""
    sheet = Sheet()
    for number, plan in plans.items():
        sample = batch.samples[number]
        found = reached(sample, plan.columns)
        groups = found.rows.together
        if plan.factors:
            codes, labels = combine([term.coded(found.frame) for term in plan.factors])
            groups = Groups(found.rows, codes, len(labels[0]))
        codes = np.zeros(len(found.rows), dtype=np.intp) if groups.codes is None else groups.codes
        cells = Cells(groups, codes, groups.size, batch.start(found.rows), by_unit=False)
        sums = [cells.total(None), cells.total(None, weighted=True)]
        replicated = batch.reader.batching.replicate_totals(sample, [Total(groups, [None])])
        sheet.tallies[number] = Tally(cells, sums if replicated is None else np.vstack([sums, replicated[0][0]]))
    return sheet


def _on_cells(plan: ToTotals, sample: Sample, table: Table) -> tuple[Step, Floats]:
    """The step on the carried rows, and the weights (column, row) with which they stand for their cells."""
    plan.check_weights(sample)
    found = reached(sample, plan.columns)
    counts, *columns = table.placed(found.rows)
    summed = Reached(replace(found.rows, weights=columns[0], memo={}), found.frame, None, int(counts.sum()))
    return plan.step_of(summed), np.array([found.rows.padded(weights, 0) for weights in columns])


def _solution(plan: ToTotals, step: Step, weights: Floats, ask: Ask) -> Any:
    try:
        return plan.solve_over(step, weights, ask)
    except ConvergenceError as error:
        return error


def _answers(
    plans: dict[int, ToTotals], steps: dict[int, Step], questions: Sequence[tuple[int, int, Any]], batch: Batch
) -> list[Any]:
    on_batch = cache(lambda number: plans[number].on_rows(steps[number], batch.samples[number]))
    return [ask(on_batch(number), batch.weights(number, column - 1)) for number, column, ask in questions]


def _applied(plan: ToTotals, step: Step, solutions: Sequence[Any], sample: Sample) -> Sample:
    return sample.weighted(_Solved(step.name, plan.on_rows(step, sample), solutions))


@dataclass(frozen=True, eq=False)
class _Solved(Step):
    """A step on a batch, with the whole sample's solutions: its own, then each replicate's."""

    name: str
    step: Step
    solutions: Sequence[Any]

    def solve(self, weights: Floats, replicate: Replicate | None) -> Any:
        solution = self.solutions[0 if replicate is None else replicate.number + 1]
        if isinstance(solution, ConvergenceError):
            raise solution
        return solution

    def apply(self, weights: Floats, replicate: Replicate | None, solution: Any) -> Floats:
        return self.step.apply(weights, replicate, solution)

    def regression(self, before: Floats, after: Floats, solution: Any) -> Regression | None:
        return self.step.regression(before, after, solution)
