"""A model formula's terms. formulaic expands the operators, and sees only placeholders for the variables."""

import math
from dataclasses import dataclass
from functools import lru_cache

from surveyframe.errors import FormulaError, LimitError
from surveyframe.formula import syntax
from surveyframe.formula.arguments import bind
from surveyframe.formula.syntax import Call, Chain, Constant, Name, Node
from surveyframe.formula.terms import is_term_algebra

MAX_TERMS = 2_000


@dataclass(frozen=True)
class Algebra:
    #: Each term's variables. Main effects come first, then interactions by their degree.
    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    offsets: tuple[Node, ...]
    #: All that the formula mentions. As in R, a row needs even those that it then takes out again.
    variables: tuple[Node, ...]


def expand(right: Node) -> Algebra:
    return _expand(right, right.text)


@lru_cache(maxsize=256)
def _expand(right: Node, text: str) -> Algebra:
    """The text is part of the key because terms are named by it, and nodes compare without it."""
    parts = [part for part in dict.fromkeys(syntax.summands(right)) if part != Constant(1, "1")]
    if any(map(is_term_algebra, parts)):
        terms, intercept, parts = _by_formulaic(right)
    else:  # a plain sum is not worth importing formulaic and pandas for
        terms, intercept = [(part,) for part in parts], True
    if len(terms) > MAX_TERMS:
        raise _too_many()
    if Name(".", ".") in parts:
        raise FormulaError("'.' would bring in weights and ids as predictors. Name the terms.")
    offsets = [term for term in terms if any(isinstance(v, Call) and v.function == "offset" for v in term)]
    if any(len(term) > 1 for term in offsets):
        raise FormulaError("offset() cannot be part of an interaction. Add it as a term of its own.")
    inner = tuple(bind(term[0], "x")["x"] for term in offsets if isinstance(term[0], Call))
    variables = tuple(part for part in parts if not (isinstance(part, Call) and part.function == "offset"))
    return Algebra(tuple(term for term in terms if term not in offsets), intercept, inner, variables)


def _by_formulaic(right: Node) -> tuple[list[tuple[Node, ...]], bool, list[Node]]:
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    variables: dict[Node, str] = {}
    text, _ = _placeholders(right, variables)
    nodes = {name: node for node, name in variables.items()}
    try:
        parsed = [[factor.expr for factor in term.factors] for term in Formula(text)]
        return (
            [tuple(nodes[name] for name in term) for term in parsed if term != ["1"]],
            ["1"] in parsed,
            list(variables),
        )
    except (FormulaicError, KeyError, TypeError) as error:
        raise FormulaError(f"The terms {right.text[:200]!r} make no model. For arithmetic, write I(...).") from error


def _placeholders(node: Node, variables: dict[Node, str]) -> tuple[str, int]:
    """The node in formulaic's syntax, and a bound on the number of terms that it expands to."""
    if not is_term_algebra(node):
        return variables.setdefault(node, f"v{len(variables)}"), 1
    if isinstance(node, Constant):
        if node.value not in (0, 1):
            raise FormulaError(f"{node.text} is not a term. For arithmetic, write I(...).")
        return str(int(bool(node.value))), 1
    if isinstance(node, Call):
        if node.function == "(" and _sets_intercept(node.arguments[0]):
            raise FormulaError(f"In {node.text!r}, move the 0 or 1 out of the parentheses.")
        if node.function == "-" and _has_offset(node):
            raise _subtracted_offset(node)
        inner, count = _placeholders(node.arguments[0], variables)
        return (f"({inner})" if node.function == "(" else f"{node.function} {inner}"), count
    assert isinstance(node, Chain)
    text, count = _placeholders(node.operands[0], variables)
    for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
        if symbol == "^":
            if not (isinstance(operand, Constant) and type(operand.value) is int and 1 <= operand.value <= 20):
                raise FormulaError(f"In {node.text!r}, ^ needs a small whole degree. For a power, write I(...).")
            if count == 1:
                raise FormulaError(f"R reads {node.text!r} as the variable itself. For a power, write I({node.text}).")
            # formulaic forms every product before it drops the repeats.
            degree = min(operand.value, count)
            if count**degree > 100 * MAX_TERMS:
                raise _too_many()
            text, count = f"{text} ** {degree}", sum(math.comb(count, k) for k in range(1, degree + 1))
        elif symbol in ("%%", "%/%") or (symbol not in "+-" and _has_constant(node)):
            raise FormulaError(f"{node.text!r} is not an operation on terms. For arithmetic, write I({node.text}).")
        else:
            if symbol == "-" and _has_offset(operand):
                raise _subtracted_offset(node)
            other, others = _placeholders(operand, variables)
            if symbol == "%in%":  # formulaic's would add the outer term
                if others > 1:
                    raise FormulaError(f"In {node.text!r}, write the nesting with : instead.")
                text, symbol = f"({text})", ":"
            counts = {"-": count, ":": count * others, "*": count * others + count + others}
            text, count = f"{text} {symbol} {other}", counts.get(symbol, count + others)
        if count > MAX_TERMS:
            raise _too_many()
    return text, count


def _sets_intercept(node: Node) -> bool:
    return isinstance(node, Constant) or (
        is_term_algebra(node)
        and not (isinstance(node, Chain) and "^" in node.operators)
        and any(map(_sets_intercept, syntax.children(node)))
    )


def _has_offset(node: Node) -> bool:
    return (isinstance(node, Call) and node.function == "offset") or any(map(_has_offset, syntax.children(node)))


def _subtracted_offset(node: Node) -> FormulaError:
    return FormulaError(f"In {node.text!r}, R adds the offset despite the minus. Write + offset(z) or + offset(-z).")


def _has_constant(chain: Chain) -> bool:
    return any(isinstance(operand, Constant) for operand in chain.operands)


def _too_many() -> LimitError:
    return LimitError(f"The formula expands to over {MAX_TERMS:,} terms, which is the limit. Use fewer interactions.")
