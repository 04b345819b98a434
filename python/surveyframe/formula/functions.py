"""The R functions that a formula may call, and the interpreter of a parsed formula."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from surveyframe.errors import FormulaError, LimitError, listing
from surveyframe.formula import arithmetic, levels, recoding, values
from surveyframe.formula.arguments import bind, constant, constants, flag, scaling
from surveyframe.formula.syntax import COMPARISONS, Call, Chain, Constant, Name, Node
from surveyframe.formula.values import Value, as_text, number, truth
from surveyframe.numerics.arrays import Floats

_MAX_OPERANDS = 1_000

_ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    **{name: getattr(np, name) for name in ("exp", "sqrt", "abs", "floor", "sin", "cos", "log2", "log10", "log1p")},
    **{"ceiling": np.ceil, "-": np.negative, "+": np.positive},
}
#: The functions and operators whose result jumps where a number passes a threshold.
_STEPS = {*COMPARISONS, "%in%", "%%", "%/%", "floor", "ceiling", "round", "as.integer", "cut", "findInterval"}
_STEPS |= {"factor", "as.factor", "C", "as.character"}
_ORDERED = "Write factor(x), or factor(x, levels = c(...)) for text. family='ordinal' takes the levels in that order."
#: What R's scripts often have in a model's formula, and what to write here.
_ELSEWHERE = {
    "Surv": "It is the whole left side of a formula for svy_cox, fit_cox, svy_km or svy_logrank.",
    "cbind": "Name several variables with +. For successes out of trials, multiply the weights by the trials and "
    "model I(successes / trials) with family='binomial'.",
    "ordered": _ORDERED,
    "as.ordered": _ORDERED,
}


class Interpreter:
    """Computes nodes on a frame. On one without rows, it checks them and finds their types."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        #: Whether everything computed so far treats each row by itself.
        self.by_row = True
        self._open_steps = 0

    def run(self, node: Node) -> Value:
        with np.errstate(all="ignore"):
            return self._value(node)

    def _value(self, node: Node) -> Value:
        if isinstance(node, Constant):
            return values.of_constant(node.value, node.text)
        if isinstance(node, Name):
            if node.name in ("T", "F") and node.name not in self.frame:
                return values.of_constant(node.name == "T", node.text)
            return values.of_column(self.frame.get_column(node.name), node.text, at_threshold=self._open_steps > 0)
        is_step = not _STEPS.isdisjoint(node.operators if isinstance(node, Chain) else [node.function])
        self._open_steps += is_step
        value = self._chain(node) if isinstance(node, Chain) else self._call(node)
        self._open_steps -= is_step
        return value

    def _number(self, node: Node) -> Floats:
        return number(self._value(node))

    def _chain(self, chain: Chain) -> Value:
        if len(chain.operands) > _MAX_OPERANDS:
            raise LimitError(f"A term may join {_MAX_OPERANDS:,} operands. Use pl.sum_horizontal for a longer sum.")
        if "%in%" in chain.operators[:-1]:
            raise FormulaError(f"Put parentheses around the %in% in {chain.text!r}.")
        left = self._value(chain.operands[0])
        for symbol, right in zip(chain.operators, chain.operands[1:], strict=True):
            if symbol == "%in%":
                left = values.member(left, constants(right), chain.text)
            else:
                left = values.binary(symbol, left, self._value(right), chain.text)
        return left

    def _call(self, call: Call) -> Value:
        if call.function in _ELEMENTWISE:
            only = self._only(call)
            if call.function == "-" and type(only.constant) in (int, float):
                return values.of_constant(-only.constant, call.text)
            return Value(_ELEMENTWISE[call.function](number(only)), "number", call.text)
        if call.function in _ELSEWHERE:
            raise FormulaError(f"{call.function}() cannot be used in {call.text!r}. {_ELSEWHERE[call.function]}")
        if call.function not in _FUNCTIONS:
            raise FormulaError(
                f"{call.function}() cannot be used in {call.text!r}. Use a polars expression, or one of "
                f"{listing(FUNCTION_NAMES, 40)}. interaction and relevel must each be a whole term, and poly, bs, ns, "
                "rcs and offset a whole term of a model."
            )
        return _FUNCTIONS[call.function](self, call)

    def _only(self, call: Call) -> Value:
        return self._value(bind(call, "x")["x"])

    def _not(self, call: Call) -> Value:
        test = truth(self._only(call))
        return Value(~test if test.dtype == np.bool_ else 1 - test, "logical", call.text)

    def _is_na(self, call: Call) -> Value:
        value = self._only(call)
        is_float = value.dtype.is_float()
        missing = np.isnan(value.series.to_numpy()) if is_float else value.series.is_null().to_numpy()
        return Value(missing, "logical", call.text)

    def _log(self, call: Call) -> Value:
        given = bind(call, "x", optional=["base"])
        x = self._number(given["x"])
        logarithm = arithmetic.logarithm(x, self._number(given["base"])) if "base" in given else np.log(x)
        return Value(logarithm, "number", call.text)

    def _round(self, call: Call) -> Value:
        given = bind(call, "x", optional=["digits"])
        digits = constant(given["digits"], int) if "digits" in given else 0
        return Value(arithmetic.rounded(self._number(given["x"]), digits), "number", call.text)

    def _extreme(self, call: Call) -> Value:
        if not call.arguments or any(name != "na.rm" for name, _ in call.keywords):
            raise FormulaError(f"In {call.text!r}, give only the values to compare, and na.rm.")
        skips = flag(dict(call.keywords), "na.rm", default=False)
        least, greatest = (np.fmin, np.fmax) if skips else (np.minimum, np.maximum)
        pick = least if call.function == "pmin" else greatest
        return Value(reduce(pick, map(self._number, call.arguments)), "number", call.text)

    def _ifelse(self, call: Call) -> Value:
        given = bind(call, "test", "yes", "no")
        test, yes, no = truth(self._value(given["test"])), self._value(given["yes"]), self._value(given["no"])
        if any(branch.factor or levels.declared_levels(branch.dtype) is not None for branch in (yes, no)):
            raise FormulaError(f"In {call.text!r}, R would give a factor's codes. Wrap it in as.character().")
        if "text" in (yes.kind, no.kind):
            return Value(_choose_text(test, as_text(yes), as_text(no)), "text", call.text)
        chosen = np.where(test == 1, number(yes), number(no))
        if test.dtype != np.bool_:
            chosen = np.where(np.isnan(test), np.nan, chosen)
        return Value(chosen, "logical" if yes.kind == no.kind == "logical" else "number", call.text)

    def _as_numeric(self, call: Call) -> Value:
        value = self._only(call)
        self.by_row &= not value.factor  # its codes depend on the levels that occur
        x = recoding.as_numeric(value, is_column=isinstance(bind(call, "x")["x"], Name))
        if call.function == "as.integer":
            x = np.where(np.isinf(x), np.nan, np.trunc(x))
        return Value(x, "number", call.text)

    def _as_character(self, call: Call) -> Value:
        return Value(as_text(self._only(call)), "text", call.text)

    def _scale(self, call: Call) -> Value:
        inner, center, scale = scaling(call)
        x = self._number(inner)
        self.by_row &= center is not None and scale is not None
        center, scale = arithmetic.center_and_scale(x[~np.isnan(x)], center, scale)
        return Value((x - center) / scale, "number", call.text)

    def _factor(self, call: Call) -> Value:
        given = bind(call, "x", optional=["levels", "labels"] if call.function == "factor" else [])
        return recoding.factor(self._value(given["x"]), given, call.text)

    def _cut(self, call: Call) -> Value:
        given = bind(call, "x", "breaks", optional=["labels", "include.lowest", "right", "dig.lab"])
        return recoding.cut(self._value(given["x"]), given, call.text)

    def _find_interval(self, call: Call) -> Value:
        options = ["rightmost.closed", "all.inside", "left.open"]
        given = bind(call, "x", "vec", optional=options, aliases={"breaks": "vec"})
        return recoding.find_interval(self._value(given["x"]), given, call.text)


def _choose_text(test: Any, yes: pl.Series, no: pl.Series) -> pl.Series:
    choices = pl.concat([yes, no, pl.Series([None], dtype=pl.String)])
    places = np.where(test == 1, np.arange(len(yes)), len(yes) + np.arange(len(no)))
    return choices.gather(np.where(np.isnan(test), len(choices) - 1, places))


_FUNCTIONS: dict[str, Callable[[Any, Call], Value]] = {
    **dict.fromkeys(("(", "I"), Interpreter._only),
    **dict.fromkeys(("factor", "as.factor", "C"), Interpreter._factor),
    **dict.fromkeys(("as.numeric", "as.integer"), Interpreter._as_numeric),
    **dict.fromkeys(("pmin", "pmax"), Interpreter._extreme),
    "!": Interpreter._not,
    "is.na": Interpreter._is_na,
    "log": Interpreter._log,
    "round": Interpreter._round,
    "ifelse": Interpreter._ifelse,
    "as.character": Interpreter._as_character,
    "cut": Interpreter._cut,
    "findInterval": Interpreter._find_interval,
    "scale": Interpreter._scale,
}
FUNCTION_NAMES = sorted(name for name in (*_ELEMENTWISE, *_FUNCTIONS) if name[0].isalpha())
