"""Seeded random formulas on awkward values. Run this file to store what R gives for them; it needs Rscript."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import polars as pl

STORED = Path(__file__).with_name("generated_formulas.json")
NA = None
#: Each value is on a threshold or a tie of some constant below, or is missing.
COLUMNS = {
    "x": [0.35, 0.15, 2.5, -0.5, 0.3, 1.38, 1000, 0, -7, 0.1, 2.675, NA, 10, -0.2],
    "k": [138, 49, 3, 7, 0, 1, 10, 0, -25, 1000, NA, 8, 125, 15],
    "b": [True, False, NA, True, False, True, True, False, NA, False, True, True, False, True],
    "g": ["a", "b", "10", NA, "2.5", "a", " 7", "b", "B", "a", "1e3", "b", "refused", "10"],
    "e": ["lo", "hi", "mid", "lo", NA, "hi", "mid", "lo", "lo", "hi", NA, "mid", "hi", "lo"],
}
LEVELS = ["lo", "mid", "none", "hi"]
DATA = pl.DataFrame(COLUMNS, schema_overrides={"x": pl.Float64, "e": pl.Enum(LEVELS)})

#: Each <name> is replaced by one of its forms. The first list is for the last level of nesting.
GRAMMAR = {
    "number": (
        """x; x; x; k; k; k; (b + b); abs(b); as.numeric(e); as.numeric(g); as.numeric(factor(k)); x/10; k/100; k/10;
        k/49; -k^2""",
        """(<number> + <operand>); (<operand> - <number>); <number> * <operand>; <number> / <operand>; -<number>;
        (+<number>); (<number>)^<exponent>; 2^(<number>); <number> %% <operand>; <number> %/% <operand>; exp(<number>);
        sqrt(<number>); abs(<number>); floor(<number>); ceiling(<number>); log(<number>); log2(<number>);
        log10(<number>); log1p(<number>); log(<number>, <base>); floor(log(<number>, base = <base>)); sin(<number>);
        cos(<number>); round(<number>); round(<number>, <digits>); round(<number>, digits = <digits>);
        pmin(<number>, <operand>); pmax(<number>, <operand>, 0); pmin(<number>, <number>, na.rm = TRUE);
        ifelse(<test>, <operand>, <operand>); as.integer(pmin(pmax(<number>, -1e9), 1e9)); as.numeric(<test>);
        as.numeric(<bins>); as.numeric(as.character(<factor>)); findInterval(<number>, <breaks><ends>); I(<number>);
        cut(<number>, <breaks>, labels = FALSE); as.numeric(scale(<plain><scaling>))""",
    ),
    "operand": ("<constant>; <constant>; x; k", "<constant>; <constant>; <number>"),
    "test": (
        "b; is.na(x); is.na(g); b == TRUE; b != F; e <compare> 'mid'; 'lo' <compare> e; g == 'a'; g != 10; k == '10'",
        """(<number> <compare> <operand>); (<number> <compare> <operand>); (<plain> <compare> <constant>);
        (<test> & <test>); (<test> | <test>); (!<test>); (<number> & <test>); (!<number>); is.na(<number>);
        is.na(<factor>); ((<number>) %in% <set>); (g %in% c('a', 10, NA)); (e %in% c('lo', 'none')); (b %in% c(1, NA));
        (<text> == <text>); (factor(<plain>) == <constant>); (factor(<plain>) %in% <set>);
        ifelse(<test>, <test>, NA)""",
    ),
    "text": (
        "g; as.character(e); as.character(b); as.character(x)",
        "ifelse(<test>, <text>, 'other'); ifelse(<test>, NA, g); as.character(<factor>); as.character(<plain>)",
    ),
    "factor": (
        "e; factor(e); as.factor(k); factor(e, levels = c('hi', 'lo')); factor(g, c('b', 'a'), c('B', 'A'))",
        """<bins>; factor(<plain>); C(factor(<plain>)); factor(<plain>, levels = <levels>);
        factor(<test>, levels = c(0, 1)); factor(<test>, levels = c(TRUE, FALSE), labels = c('yes', 'no'));
        factor(<plain>, levels = c(0, 0.3, 1), labels = c('low', 'low', 'one'))""",
    ),
    "bins": ("cut(<plain>, <breaks><closed>)", "cut(<number>, <breaks><closed>)"),
    "plain": ("x; k; x/10; k/10; k/100; x * 3; x + 0.2; round(x); round(x, 1); k %% 7", ""),
    "constant": ("0; 1; 2; 3; 7; 10; 49; 100; 0.1; 0.3; 0.7; 1.38; 2.5; -1; -0.5; 1e3; 5L; Inf; NA", ""),
    "compare": ("==; !=; <; <=; >; >=", ""),
    "exponent": ("0; 2; 3; -1; 0.5; (1/3); b", ""),
    "base": ("10; 2; 5; 7", ""),
    "digits": ("1; 1; 2; 3; -1; -2; 16", ""),
    "breaks": ("c(0, 0.3, 0.7, Inf); c(-Inf, 0, 1, 10); c(0.1, 1.38, 2.5, 1000); seq(0, 1, 0.1); 0:3; seq(-1, 3)", ""),
    "closed": (" ; , right = FALSE; , include.lowest = TRUE; , right = F, include.lowest = T; , dig.lab = 5", ""),
    "ends": (
        " ; , rightmost.closed = TRUE; , left.open = TRUE; , all.inside = TRUE; , TRUE, FALSE, TRUE",
        "",
    ),
    "scaling": (" ; , center = FALSE; , scale = FALSE; , 1, 2", ""),
    "set": ("c(0, 1); c(0.3, 1.38, NA); 1:10; c(-7, 0.1, Inf); seq(0, 1, 0.1)", ""),
    "levels": ("seq(0, 1, 0.1); c(-1, 0, 1); c(0.3, 0.5, 1.38, 10); 3:0", ""),
    "term": (
        "interaction(e, b); relevel(factor(k), '10'); relevel(factor(x), ref = '0.3')",
        "<number>; <number>; <number>; <test>; <test>; <text>; <factor>; interaction(e, <bins>, sep = '/')",
    ),
}


def generate(name, depth, rng):
    simple, nested = GRAMMAR[name]
    forms = nested if nested and depth > 0 and rng.random() < 0.95 else simple
    form = rng.choice(forms.split(";")).strip()
    return re.sub(r"<(\w+)>", lambda part: generate(part[1], depth - 1, rng), form)


def formulas(count, seed):
    rng = random.Random(seed)
    return list(dict.fromkeys(generate("term", rng.choice([2, 2, 3, 3, 4]), rng) for _ in range(count)))


_SCRIPT = """
given <- jsonlite::fromJSON(file("stdin"))
data <- transform(as.data.frame(given$columns), k = as.numeric(k), e = factor(e, given$levels, ordered = TRUE))
C <- identity  # R's only sets contrasts
for (text in given$formulas) {
  value <- rep_len(suppressWarnings(eval(str2lang(text), data)), nrow(data))
  shown <- if (is.numeric(value) || is.logical(value)) sprintf("%.13g", as.numeric(value)) else as.character(value)
  cat(jsonlite::toJSON(ifelse(is.na(value), NA, shown), na = "null"), "\\n")
}
"""


def from_r(texts):
    """Each formula's values as text, with null for NA and NaN."""
    given = json.dumps({"columns": COLUMNS, "levels": LEVELS, "formulas": texts})
    run = subprocess.run(["Rscript", "-e", _SCRIPT], input=given, text=True, stdout=subprocess.PIPE, check=True)
    return dict(zip(texts, map(json.loads, run.stdout.splitlines()), strict=True))


if __name__ == "__main__":
    found = from_r(formulas(int(sys.argv[1]) if sys.argv[1:] else 900, seed=1))
    lines = (f"{json.dumps(text)}:{json.dumps(values, separators=(',', ':'))}" for text, values in found.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
