"""The R functions that a formula may call, and the compiler from a parsed formula to a polars expression."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import polars as pl

from surveyframe.errors import FormulaError, LimitError, listing
from surveyframe.formula import values
from surveyframe.formula.arguments import bind, constant, constants, flag, scaling
from surveyframe.formula.syntax import Call, Chain, Constant, Name, Node
from surveyframe.formula.values import Value, as_text, clean, clean_number, computed, constant_text, logical, number

# Some functions repeat their argument, so nesting them multiplies the expression's size.
_MAX_COMPILED_BYTES = 4_000_000
_MAX_OPERANDS = 1_000

_ELEMENTWISE: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    **{name: getattr(pl.Expr, name) for name in ("exp", "sqrt", "abs", "floor", "sin", "cos", "log10", "log1p")},
    **{"ceiling": pl.Expr.ceil, "log2": lambda x: x.log(2), "-": pl.Expr.neg, "+": lambda x: x},
}


class Compiler:
    """Compiles nodes for columns of the given types, which the expression names by position: "0", "1" and so on."""

    def __init__(self, dtypes: Mapping[str, pl.DataType]) -> None:
        self.dtypes = dtypes
        #: Whether everything compiled so far treats each row by itself.
        self.by_row = True
        self.positions = {name: position for position, name in enumerate(dtypes)}

    def compile(self, node: Node) -> Value:
        if isinstance(node, Name):
            if node.name not in self.dtypes:  # R's T and F, where no column has that name
                return values.of_constant(node.name == "T", node.text)
            return values.of_column(node.name, self.positions[node.name], self.dtypes[node.name])
        if isinstance(node, Constant):
            return values.of_constant(node.value, node.text)
        value = self._chain(node) if isinstance(node, Chain) else self._call(node)
        if len(value.expr.meta.serialize()) > _MAX_COMPILED_BYTES:
            raise LimitError(
                f"{node.text[:60]!r} nests too many functions. Make part of it a column with with_columns."
            )
        return value

    def _chain(self, chain: Chain) -> Value:
        if len(chain.operands) > _MAX_OPERANDS:
            raise LimitError(f"A term may join {_MAX_OPERANDS:,} operands. Use pl.sum_horizontal for a longer sum.")
        if "%in%" in chain.operators[:-1]:
            raise FormulaError(f"Put parentheses around the %in% in {chain.text!r}.")
        left = self.compile(chain.operands[0])
        for symbol, right in zip(chain.operators, chain.operands[1:], strict=True):
            if symbol == "%in%":
                left = values.member(left, constants(right), chain.text)
            else:
                left = values.binary(symbol, left, self.compile(right), chain.text)
        return left

    def _call(self, call: Call) -> Value:
        if call.function in _ELEMENTWISE:
            return computed(_ELEMENTWISE[call.function](number(self._only(call))), call.text)
        if call.function not in _FUNCTIONS:
            known = sorted(name for name in (*_ELEMENTWISE, *_FUNCTIONS) if name[0].isalpha())
            raise FormulaError(
                f"{call.function}() cannot be used in {call.text!r}. Use a polars expression, or one of "
                f"{listing(known, 40)}. interaction, relevel, poly, bs, ns, rcs and offset must each be a whole term."
            )
        return _FUNCTIONS[call.function](self, call)

    def _only(self, call: Call) -> Value:
        return self.compile(bind(call, "x")["x"])

    def _not(self, call: Call) -> Value:
        return Value(~logical(self._only(call)), "logical", call.text)

    def _is_na(self, call: Call) -> Value:
        return Value(clean(self._only(call)).is_null(), "logical", call.text)

    def _log(self, call: Call) -> Value:
        given = bind(call, "x", optional=["base"])
        logarithm = number(self.compile(given["x"])).log()
        return computed(
            logarithm / number(self.compile(given["base"])).log() if "base" in given else logarithm, call.text
        )

    def _round(self, call: Call) -> Value:
        given = bind(call, "x", optional=["digits"])
        digits = constant(given["digits"], int) if "digits" in given else 0
        scale, x = 10.0 ** -min(max(digits, -300), 0), number(self.compile(given["x"]))
        return computed((x / scale).round(min(max(digits, 0), 300), mode="half_to_even") * scale, call.text)

    def _extreme(self, call: Call) -> Value:
        if call.keywords or not call.arguments:
            raise FormulaError(f"In {call.text!r}, give only the values to compare.")
        pick = pl.min_horizontal if call.function == "pmin" else pl.max_horizontal
        return values.extreme([self.compile(argument) for argument in call.arguments], pick, call.text)

    def _ifelse(self, call: Call) -> Value:
        given = bind(call, "test", "yes", "no")
        test, yes, no = logical(self.compile(given["test"])), self.compile(given["yes"]), self.compile(given["no"])
        if any(branch.factor or branch.levels is not None for branch in (yes, no)):
            raise FormulaError(f"In {call.text!r}, R would give a factor's codes. Wrap it in as.character().")
        kinds = {yes.kind, no.kind}
        kind: values.Kind = "text" if "text" in kinds else "logical" if kinds == {"logical"} else "number"
        convert = {"text": as_text, "logical": logical, "number": number}[kind]
        expr = pl.when(test).then(convert(yes)).when(~test).then(convert(no))
        return Value(expr, kind, call.text, nan=kind == "number" and (yes.nan or no.nan))

    def _as_numeric(self, call: Call) -> Value:
        value = self._only(call)
        if value.factor:
            ordered = as_text(value) if value.kind == "text" and value.levels is None else clean(value).to_physical()
            expr, self.by_row = ordered.rank("dense").cast(pl.Float64), False
        elif value.levels is not None:
            expr = value.expr.to_physical().cast(pl.Float64) + 1
        elif value.kind == "text":
            expr = as_text(value).str.strip_chars().cast(pl.Float64)
        else:
            expr = number(value)
        return computed(expr.abs().floor() * expr.sign() if call.function == "as.integer" else expr, call.text)

    def _as_character(self, call: Call) -> Value:
        return Value(as_text(self._only(call)), "text", call.text)

    def _factor(self, call: Call) -> Value:
        given = bind(call, "x", optional=["levels", "labels"] if call.function == "factor" else [])
        value = self.compile(given["x"])
        if "levels" not in given:
            if "labels" in given:
                raise FormulaError(f"In {call.text!r}, give levels= too, so that each label has its value.")
            return replace(value, factor=True, text=call.text)
        levels = [constant_text(level) for level in constants(given["levels"]) if level is not None]
        return _labelled(as_text(value), pl.Series(levels, dtype=pl.String), given.get("labels"), levels, call)

    def _scale(self, call: Call) -> Value:
        inner, center, scale = scaling(call)
        x, self.by_row = clean_number(self.compile(inner)), False
        x -= x.mean() if center is None else center
        return computed(x / ((x.pow(2).sum() / (x.count() - 1)).sqrt() if scale is None else scale), call.text)

    def _find_interval(self, call: Call) -> Value:
        given = bind(
            call, "x", "vec", optional=["rightmost.closed", "all.inside", "left.open"], aliases={"breaks": "vec"}
        )
        breaks = constants(given["vec"])
        if not breaks or not all(isinstance(edge, (int, float)) for edge in breaks) or breaks != sorted(breaks):
            raise FormulaError(f"In {call.text!r}, list the breaks in rising order, as in c(18, 45, 65).")
        x, left_open = clean_number(self.compile(given["x"])), flag(given, "left.open", default=False)
        strict = [left_open] * len(breaks)
        if flag(given, "rightmost.closed", default=False):
            strict[0 if left_open else -1] = not left_open
        passed = [x > float(edge) if above else x >= float(edge) for edge, above in zip(breaks, strict, strict=True)]
        position = pl.sum_horizontal(passed, ignore_nulls=False).cast(pl.Float64)
        inside = flag(given, "all.inside", default=False)
        return Value(position.clip(1, len(breaks) - 1) if inside else position, "number", call.text)

    def _cut(self, call: Call) -> Value:
        given = bind(call, "x", "breaks", optional=["labels", "include.lowest", "right", "dig.lab"])
        listed = constants(given["breaks"])
        if len(set(listed)) != len(listed) or len(listed) < 2 or not all(isinstance(b, (int, float)) for b in listed):
            raise FormulaError(f"In {call.text!r}, list two or more distinct breaks, as in breaks = c(0, 18, Inf).")
        breaks = sorted(map(float, listed))
        right, both_ends = flag(given, "right", default=True), flag(given, "include.lowest", default=False)
        x = clean_number(self.compile(given["x"]))
        inside = x.is_between(breaks[0], breaks[-1], closed="both" if both_ends else "right" if right else "left")
        passed = [(x > edge if right else x >= edge).cast(pl.Int64) for edge in breaks[1:-1]]
        position = pl.when(inside).then(pl.sum_horizontal(pl.lit(0, pl.Int64), *passed))
        digits = constant(given["dig.lab"], int) if "dig.lab" in given else 3
        names = _interval_names(breaks, right, both_ends, digits)
        return _labelled(position, pl.Series(range(len(names)), dtype=pl.Int64), given.get("labels"), names, call)


def _labelled(expr: pl.Expr, codes: pl.Series, given: Node | None, names: Sequence[str], call: Call) -> Value:
    labels = list(names) if given is None else [constant_text(label) for label in constants(given)]
    if len(labels) != len(codes) or codes.n_unique() != len(codes):
        raise FormulaError(f"{call.text!r} needs {len(codes)} distinct levels and a label for each.")
    levels = tuple(dict.fromkeys(labels))
    named = expr.replace_strict(codes, pl.Series(labels, dtype=pl.String), default=None)
    return Value(named.cast(pl.Enum(levels)), "text", call.text, levels=levels)


def _interval_names(breaks: Sequence[float], right: bool, both_ends: bool, least_digits: int) -> list[str]:
    """R's labels: the fewest significant digits that tell the breaks apart."""
    for digits in range(min(max(least_digits, 1), 17), 18):
        ends = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if both_ends:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return names


_FUNCTIONS: dict[str, Callable[[Any, Call], Value]] = {
    **dict.fromkeys(("(", "I"), Compiler._only),
    **dict.fromkeys(("factor", "as.factor", "C"), Compiler._factor),
    **dict.fromkeys(("as.numeric", "as.integer"), Compiler._as_numeric),
    **dict.fromkeys(("pmin", "pmax"), Compiler._extreme),
    "!": Compiler._not,
    "is.na": Compiler._is_na,
    "log": Compiler._log,
    "round": Compiler._round,
    "ifelse": Compiler._ifelse,
    "as.character": Compiler._as_character,
    "cut": Compiler._cut,
    "findInterval": Compiler._find_interval,
    "scale": Compiler._scale,
}
