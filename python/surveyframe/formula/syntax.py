"""A parser for the part of R's grammar that formulas use. It builds a tree and evaluates nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from surveyframe.errors import FormulaError, LimitError

MAX_LENGTH = 20_000
MAX_NESTING = 60


@dataclass(frozen=True)
class Name:
    name: str
    text: str = field(compare=False)


@dataclass(frozen=True)
class Constant:
    value: float | int | str | bool | None
    text: str = field(compare=False)


@dataclass(frozen=True)
class Call:
    """A function call, a unary operator, or parentheses (the function "(")."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...]
    text: str = field(compare=False)


@dataclass(frozen=True)
class Chain:
    """Operands joined left to right by operators of one precedence. Being flat, a long sum does not nest."""

    operators: tuple[str, ...]
    operands: tuple["Node", ...]
    text: str = field(compare=False)


Node: TypeAlias = Name | Constant | Call | Chain


class Formula(NamedTuple):
    left: Node | None
    right: Node


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


_TOKEN = re.compile(
    r"""(?P<space>\s+)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>(?:[^\W\d]|\.)[\w.]*)
    |(?P<backticks>`(?:[^`\\]|\\.)+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>%in%|%/%|%%|\*\*|<=|>=|==|!=|[-+*/^:<>!&|~=(),])""",
    re.VERBOSE | re.DOTALL,
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_NOT, _COMPARISON, _SIGN, _POWER = 3, 4, 9, 10
_PRECEDENCE = {
    **{"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%in%": 7, "%%": 7, "%/%": 7, ":": 8, "^": _POWER},
    **dict.fromkeys(COMPARISONS, _COMPARISON),
}
_CONSTANTS = {
    "TRUE": True,
    "FALSE": False,
    "NA": None,
    "NaN": None,
    "NA_real_": None,
    "NA_integer_": None,
    "Inf": float("inf"),
}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", **{mark: mark for mark in "\\`'\""}}


@lru_cache(maxsize=512)
def parse_formula(text: str) -> Formula:
    """Parse `left ~ right` or `~ right`."""
    parser = _Parser(text)
    left = None if parser.ahead == "~" else parser.expression()
    parser.expect("~")
    right = parser.expression()
    parser.expect("")
    return Formula(left, right)


def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Call):
        return (*node.arguments, *(value for _, value in node.keywords))
    return node.operands if isinstance(node, Chain) else ()


def names(node: Node) -> Iterator[str]:
    """The variables that a tree mentions."""
    if isinstance(node, Name):
        yield node.name
    for child in children(node):
        yield from names(child)


def calls(node: Node) -> Iterator[Call]:
    """The calls in a tree, outer ones first."""
    if isinstance(node, Call):
        yield node
    for child in children(node):
        yield from calls(child)


def summands(node: Node) -> Iterator[Node]:
    """The parts of a sum, with parentheses opened."""
    if isinstance(node, Call) and node.function == "(":
        yield from summands(node.arguments[0])
    elif isinstance(node, Chain) and set(node.operators) == {"+"}:
        for operand in node.operands:
            yield from summands(operand)
    else:
        yield node


def label(node: Node) -> str:
    return node.name if isinstance(node, Name) else node.text


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise LimitError(
                f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Pass a list of column names."
            )
        self.text = text
        self.tokens = list(self._tokens())
        self.position = 0
        self.depth = 0

    def _tokens(self) -> Iterator[_Token]:
        start = 0
        while start < len(self.text):
            match = _TOKEN.match(self.text, start)
            if match is None or match.lastgroup is None:
                raise self._error(start, f"{self.text[start]!r} is not understood")
            if self.text.startswith("<-", start):
                raise self._error(start, "R reads <- as an assignment; to compare, put a space after the <")
            if match.lastgroup != "space":
                yield _Token(match.lastgroup, "^" if match[0] == "**" else match[0], start)
            start = match.end()
        yield _Token("end", "", start)

    @property
    def ahead(self) -> str:
        return self.tokens[self.position].text

    def _next(self) -> _Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def _since(self, start: int) -> str:
        return self.text[start : self.tokens[self.position].start].rstrip()

    def _error(self, at: int, problem: str) -> FormulaError:
        return FormulaError(
            f"Cannot read {self.text[:200]!r} at character {at + 1}: {problem}. "
            "Write R syntax, with backticks around unusual column names."
        )

    def expect(self, text: str) -> None:
        token = self._next()
        if token.text != text:
            wanted, found = (repr(mark) if mark else "the end" for mark in (text, token.text))
            raise self._error(token.start, f"expected {wanted}, found {found}")

    def expression(self, weakest: int = 0) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise LimitError(f"The formula nests over {MAX_NESTING} deep. Make part of it a column with with_columns.")
        start = self.tokens[self.position].start
        node = self._operand()
        while (precedence := _PRECEDENCE.get(self.ahead, -1)) >= weakest:
            operators: list[str] = []
            operands = [node]
            while _PRECEDENCE.get(self.ahead) == precedence:
                if operators and precedence == _COMPARISON:
                    raise self._error(start, "comparisons cannot be chained; join them with &")
                operators.append(self._next().text)
                operands.append(self.expression(precedence + (precedence != _POWER)))  # ^ groups to the right
            node = Chain(tuple(operators), tuple(operands), self._since(start))
        self.depth -= 1
        return node

    def _operand(self) -> Node:
        kind, text, start = self._next()
        if kind == "number":
            digits = text.rstrip("L")
            return Constant(int(digits) if digits.isdigit() and len(digits) < 20 else float(digits), text)
        if kind == "string":
            return Constant(self._unquote(text, start), text)
        if kind == "backticks":
            return Name(self._unquote(text, start), text)
        if kind == "name":
            if self.ahead == "(":
                return self._call(text, start)
            return Constant(_CONSTANTS[text], text) if text in _CONSTANTS else Name(text, text)
        if text in ("&", "|"):
            raise self._error(start, f"expected a value; for a condition on each row, write one {text}")
        if text not in ("(", "!", "-", "+"):
            raise self._error(start, f"expected a name or a value, found {repr(text) if text else 'the end'}")
        inner = self.expression({"(": 0, "!": _NOT}.get(text, _SIGN))
        if text == "(":
            self.expect(")")
        return Call(text, (inner,), (), self._since(start))

    def _call(self, function: str, start: int) -> Call:
        self.expect("(")
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self.ahead != ")":
            if arguments or keywords:
                self.expect(",")
            if self.tokens[self.position].kind == "name" and self.tokens[self.position + 1].text == "=":
                keyword = self._next().text
                self.expect("=")
                keywords.append((keyword, self.expression()))
            else:
                arguments.append(self.expression())
        self.expect(")")
        return Call(function, tuple(arguments), tuple(keywords), self._since(start))

    def _unquote(self, text: str, start: int) -> str:
        if not set(re.findall(r"\\(.)", text, flags=re.DOTALL)) <= _ESCAPES.keys():
            raise self._error(start, "a backslash may only escape a quote, a backslash, n, r or t")
        if re.search("[\ud800-\udfff]", text):
            raise self._error(start, "the text is not valid Unicode")
        return re.sub(r"\\(.)", lambda match: _ESCAPES[match[1]], text[1:-1])
