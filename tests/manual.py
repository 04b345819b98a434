"""Running the examples in a page of the manual.

`python tests/manual.py docs/PAGE.md ...` rewrites the pages' text blocks from what their code prints.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import polars as pl

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
# How every page prints its frames. docs/index.md gives readers the same settings.
DISPLAY = {
    "float_precision": 3,
    "tbl_cols": -1,
    "tbl_rows": 20,
    "tbl_width_chars": 120,
    "fmt_str_lengths": 60,
    "tbl_formatting": "NOTHING",
    "tbl_cell_numeric_alignment": "RIGHT",
    "tbl_hide_column_data_types": True,
    "tbl_hide_dataframe_shape": True,
}
_BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def _printed(code, path, names):
    with pl.Config(**DISPLAY), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, str(path), "exec"), names)
    return printed.getvalue()


def run_page(path):
    """Run the Python blocks in order. Each must print the text block right after it, or else nothing."""
    names = {}
    for code, shown in _BLOCK.findall(path.read_text(encoding="utf-8")):
        printed = _printed(code, path, names)
        assert printed.split() == shown.split(), printed
    return names


def refill_page(path):
    names = {}

    def filled(block):
        output = "".join(line.rstrip() + "\n" for line in _printed(block[1], path, names).splitlines())
        return f"```python\n{block[1]}```\n" + (f"\n```text\n{output}```\n" if output else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = _BLOCK.sub(filled, path.read_text(encoding="utf-8"))
    path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refill_page(Path(name).resolve())
