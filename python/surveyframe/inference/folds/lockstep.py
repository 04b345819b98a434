"""Running many solvers at once, so that each pass over the rows takes all of them one step further."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
#: From a question, which is a function of a batch's part of the problem, to the sum of its answers.
Ask: TypeAlias = Callable[[Any], Any]


class _Waiting(Exception):
    """A job has asked what no pass has answered yet."""


def together(jobs: Sequence[Callable[[Ask], T]], answer: Callable[[list[tuple[int, Any]]], Sequence[Any]]) -> list[T]:
    """Each job's result. `answer` takes one pass for a list of questions, each after its job's number.

    A job is run again from its start after each pass, so given the same answers it must ask the same questions.
    """
    answers: list[list[Any]] = [[] for _ in jobs]
    done: dict[int, T] = {}
    while len(done) < len(jobs):
        questions = []
        for number, job in enumerate(jobs):
            try:
                if number not in done:
                    done[number] = job(partial(_next_answer, iter(answers[number])))
            except _Waiting as waiting:
                questions.append((number, waiting.args[0]))
        for (number, _), found in zip(questions, answer(questions) if questions else [], strict=True):
            answers[number].append(found)
    return [done[number] for number in range(len(jobs))]


def _next_answer(known: Iterator[Any], question: Any) -> Any:
    for answer in known:
        return answer
    raise _Waiting(question)
