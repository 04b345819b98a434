"""Fitting a model by passes over a lazy design: first its columns, then Newton's steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surveyframe.formula.columns import Coded
from surveyframe.formula.terms import Term
from surveyframe.inference.folds.lockstep import Ask, together
from surveyframe.inference.folds.scan import Batch, NotByRow, Scan
from surveyframe.inference.folds.sheets import Place, Work
from surveyframe.inference.folds.tallies import tallied
from surveyframe.inference.options import Options
from surveyframe.inference.quantity import Quantity
from surveyframe.inference.view import View, refuse_missing
from surveyframe.models.asking import Asking, Refitted, fit_from, pilot_point
from surveyframe.models.basis import Basis
from surveyframe.models.blocks import Single
from surveyframe.models.domains import Reading
from surveyframe.models.family import Cases, Specification
from surveyframe.models.fitting import Fit
from surveyframe.models.rowwise import Rowwise
from surveyframe.numerics.matrix import Matrix
from surveyframe.statistics.totals import Total

#: Each batch sets up every domain's equations, so past this many the columns are read into memory.
_MOST_DOMAINS = 1_000
#: About so many rows are carried to find a start, and at least so many in each domain.
_PILOT_ROWS, _DOMAIN_PILOT_ROWS = 2_000, 100
_ALIAS_PASSES = 5


def read(model: Specification, view: View) -> Reading:
    """Missing values were refused, if at all, once they had been counted in all the rows."""
    return Reading.of(model, view, Options(na_rm=True))


@dataclass(frozen=True, eq=False)
class _InBasis(Cases):
    basis: Basis

    def conditioned(self) -> tuple[Basis, Matrix]:
        return self.basis, self.basis.working(self.matrix)


@dataclass(frozen=True)
class Problem:
    """What it takes to set up each domain's equations on a batch. An engine may pickle it."""

    model: Specification
    work: Work
    #: By view and domain.
    bases: Mapping[Place, Sequence[Basis]]
    #: The most dense columns that a matrix has.
    width: int
    #: By view and domain, without their equations.
    fits: Mapping[Place, Sequence[Fit]] = field(default_factory=dict)

    def readings(self, batch: Batch) -> Callable[[Place], Reading]:
        views = self.work.views(batch)
        batch.afford(batch.frame.height * self.width * sum(map(len, views)))
        return cache(lambda place: read(self.model, views[place[0]][place[1]]))

    def cases(self, place: Place, reading: Reading, domain: int) -> Cases:
        own = reading.cases(reading.members(domain))
        return _InBasis(own.encoder, own.data, own.response, own.weights, self.bases[place][domain])

    def at(self, blocks: Mapping[Place, Sequence[Single]]) -> "Problem":
        fits = {place: [_without_rows(block.fit) for block in own] for place, own in blocks.items()}
        return replace(self, fits=fits)

    def blocks(self, place: Place, reading: Reading) -> list[Single]:
        """The fits, on a batch's rows."""
        found = []
        for domain, known in enumerate(self.fits[place]):
            cases = self.cases(place, reading, domain)
            setup = self.model.family.set_up(cases)
            with np.errstate(all="ignore"):
                own = replace(known, equations=setup.equations.at_limits(known.limits))
            found.append(Single.at(own, setup, cases, domain, reading.members(domain)))
        return found


def _without_rows(found: Fit) -> Fit:
    nothing: Any = None
    return replace(found, equations=nothing, runaways=found.runaways[:0])


def surveyed(scan: Scan, model: Specification, by: Sequence[Term], options: Options) -> tuple[Scan, Problem]:
    """A scan whose carried rows have the levels and the rank of all the rows."""
    work = Work(model.terms, by, options.overall_label, partial(_survey, model))
    scan, summed = tallied(scan, work.sheet)
    for (_, name), count in () if options.na_rm else summed.missing.items():
        refuse_missing({name: count})
    for _ in range(_ALIAS_PASSES):
        problem = _problem(model, work, scan.reader.batch())
        if not any(len(basis.null_space) for own in problem.bases.values() for basis in own):
            return scan, problem
        if not (rows := scan.total(partial(_unaliased, problem)).frame).height:
            return scan, problem
        scan = scan.knowing(front=pl.concat([scan.reader.front, rows]))
    raise NotByRow


def _survey(model: Specification, view: View) -> list[Quantity]:
    """Asks for the counts of some groups, only so that a row of each is carried."""
    if view.domains.size > _MOST_DOMAINS:
        raise NotByRow
    response, data = model.family.terms[0], model.right.read(view.frame)
    factors = [values for values in data.values.values() if isinstance(values, Coded)]
    if response.categorical:
        coded, present = view.levels(response)
        factors.append(coded)
    else:
        values, present = view.values(response)
        factors.append(Coded((values > 0).astype(np.intp), pl.Series([False, True])))
    view.missing.update(data.missing)
    rows, complete = data.complete(present), np.zeros(len(view.rows), dtype=np.bool_)
    complete[slice(None) if rows is None else rows] = True
    for coded in factors:
        view.whole.count(view.domains.within(coded.codes, max(coded.size, 1)), complete)
    pilot = max(_PILOT_ROWS // max(view.domains.size, 1), _DOMAIN_PILOT_ROWS)
    view.whole.count(view.domains.within(np.arange(len(complete)) % pilot * complete, pilot), complete)
    return [Quantity({}, Total(view.domains, [complete]), complete)]


def _problem(model: Specification, work: Work, batch: Batch) -> Problem:
    bases, width = {}, 0
    for imputation, views in enumerate(work.views(batch)):
        for number, view in enumerate(views):
            reading = read(model, view)
            cases = [reading.cases(reading.members(domain)) for domain in range(view.domains.size)]
            bases[imputation, number] = [own.conditioned()[0] for own in cases]
            width = max([width, *(len(own.matrix.dense) for own in cases)])
    return Problem(model, work, bases, width)


@dataclass(frozen=True)
class _Rows:
    """Some rows of the source."""

    frame: pl.DataFrame

    def __add__(self, other: "_Rows") -> "_Rows":
        return _Rows(pl.concat([self.frame, other.frame]).head(100 * _MOST_DOMAINS))


def _unaliased(problem: Problem, batch: Batch) -> _Rows:
    """A few of the rows that tell apart columns which the carried rows do not."""
    readings, found = problem.readings(batch), np.zeros(batch.frame.height, dtype=np.bool_)
    for place, bases in problem.bases.items():
        for domain, basis in enumerate(bases):
            if len(basis.null_space):
                reading, cases = readings(place), problem.cases(place, readings(place), domain)
                rows = _of_domain(reading, domain, np.arange(len(found)))
                found[_telling(basis, cases, rows)] = True
    return _Rows(batch.frame.filter(pl.Series(found)))


def _telling(basis: Basis, cases: Cases, rows: Any) -> Any:
    """For each aliased combination, the row in which it is furthest from 0."""
    odd = np.flatnonzero(~basis.estimable(cases.matrix) & (cases.weights != 0))
    matrix = cases.matrix.take(odd)
    return [rows[odd[np.abs(matrix.times(each)).argmax()]] for each in basis.null_space] if len(odd) else []


def _of_domain(reading: Reading, domain: int, values: Any) -> Any:
    """From an array over the whole sample to a domain's complete rows."""
    own, rows = reading.groups.rows.pick(values), reading.members(domain)
    return own if rows is None else own[rows]


class _Job(NamedTuple):
    place: Place
    domain: int
    #: -1 for the full sample.
    replicate: int = -1


def fitted(scan: Scan, problem: Problem) -> dict[Place, list[Refitted]]:
    """Each view's fits, which on a design with replicates have been refitted to those."""
    readings = problem.readings(scan.reader.batch())
    jobs = [_Job(place, domain) for place, bases in problem.bases.items() for domain in range(len(bases))]
    blocks = _run(scan, problem, {job: _fitter(problem, readings(job.place), job) for job in jobs})
    replicates = range(scan.reader.batching.replicates)
    solved = {job: block for job, block in blocks.items() if block.converged and block.points.size}
    solvers = {job._replace(replicate=r): block.solve_replicate for job, block in solved.items() for r in replicates}
    refits = _run(scan, problem, solvers)
    for job, block in blocks.items():
        block.keep([refits.get(job._replace(replicate=r), block.fit.point) for r in replicates])
    return {place: [blocks[_Job(place, n)] for n in range(len(bases))] for place, bases in problem.bases.items()}


def _fitter(problem: Problem, reading: Reading, job: _Job) -> Callable[[Ask], Refitted]:
    cases = problem.cases(job.place, reading, job.domain)
    setup = problem.model.family.set_up(cases)
    carried = setup.equations
    assert isinstance(carried, Rowwise)
    with np.errstate(all="ignore"):
        pilot, starts = pilot_point(carried), list(carried.starts()) if carried.size and len(carried.weights) else []

    def solve(ask: Ask) -> Refitted:
        found = fit_from(Asking.of(carried, starts, ask), pilot)
        return Refitted.at(
            found, setup._replace(equations=found.equations), cases, job.domain, reading.members(job.domain)
        )

    return solve


def _run(scan: Scan, problem: Problem, solvers: Mapping[_Job, Callable[[Ask], Any]]) -> dict[_Job, Any]:
    jobs = list(solvers)

    def answer(asked: list[tuple[int, Any]]) -> list[Any]:
        return scan.total(partial(_answers, problem, {jobs[number]: question for number, question in asked}))

    return dict(zip(jobs, together(list(solvers.values()), answer), strict=True))


def _answers(problem: Problem, questions: Mapping[_Job, Any], batch: Batch) -> list[Any]:
    readings, found = problem.readings(batch), {}
    set_up = cache(lambda place, n: problem.model.family.set_up(problem.cases(place, readings(place), n)).equations)
    turn = attrgetter("place", "replicate")
    for (place, replicate), jobs in groupby(sorted(questions, key=turn), turn):
        reading = readings(place)
        weights = reading.groups.rows.pick(batch.weights(place[0], replicate))
        for job in jobs:
            rows, equations = reading.members(job.domain), set_up(place, job.domain)
            assert isinstance(equations, Rowwise)
            own = weights if rows is None else weights[rows]
            # A replicate's equations leave out the rows that it does, in which a step may be out of range.
            equations = equations.reweighted(own) if replicate >= 0 and own.any() else replace(equations, weights=own)
            with np.errstate(all="ignore"):
                found[job] = questions[job](equations)
    return [found[job] for job in questions]
