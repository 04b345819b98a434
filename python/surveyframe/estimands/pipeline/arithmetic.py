"""The value of arithmetic on aggregates, with its derivatives by each of them."""

from collections.abc import Callable, Hashable, Iterator, Mapping

import numpy as np

from surveyframe.estimands.pipeline.aggregate import Leaf, Operation, Tree
from surveyframe.numerics.arrays import Floats

#: From the operands to the value, and its derivative by each.
_RULES: dict[str, Callable[..., tuple[Floats | float, ...]]] = {
    "+": lambda a, b: (a + b, 1, 1),
    "-": lambda a, b: (a - b, 1, -1),
    "*": lambda a, b: (a * b, b, a),
    "/": lambda a, b: (a / b, 1 / b, -a / b**2),
    "**": lambda a, b: (a**b, b * a ** (b - 1), a**b * np.log(a)),
    "log": lambda a: (np.log(a), 1 / a),
    "exp": lambda a: (np.exp(a), np.exp(a)),
    "sqrt": lambda a: (np.sqrt(a), 0.5 / np.sqrt(a)),
}


def leaves(tree: Tree) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    elif isinstance(tree, Operation):
        for operand in tree.operands:
            yield from leaves(operand)


def evaluate(tree: Tree, values: Mapping[Hashable, Floats]) -> tuple[Floats, dict[Hashable, Floats]]:
    """By domain, the value, and its derivative by each leaf that has a standard error. Neither need be finite."""
    if isinstance(tree, Leaf):
        return values[tree.key], {} if tree.counts_rows else {tree.key: np.ones(len(values[tree.key]))}
    if not isinstance(tree, Operation):
        return np.array(tree), {}
    operands = [evaluate(operand, values) for operand in tree.operands]
    gradient: dict[Hashable, Floats] = {}
    with np.errstate(all="ignore"):
        value, *slopes = _RULES[tree.operator](*(value for value, _ in operands))
        for slope, (_, inner) in zip(slopes, operands, strict=True):
            for key, derivative in inner.items():
                gradient[key] = gradient.get(key, 0) + slope * derivative
    return np.asarray(value), gradient
