"""Time surveyframe against its peers, check that their answers agree, and print the ratios as Markdown.

Needs the extra `bench`. Exits with 1 if a target is missed, an answer differs or a section fails.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

SECTIONS = (
    "against_svy",
    "against_peers",
    "against_ourselves",
    "large_files",
    "engines",
    "floors",
    "reading",
    "growth",
    "sensitive",
    "kernel",
)
PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
#: An exit status that a crash does not give.
_MISSED = 3


def run(section, environment):
    """What it printed, and its exit status. Each has a process of its own, so that none can stop or slow another."""
    code = f"import sys, {section}; sys.exit(0 if {section}.main() else {_MISSED})"
    command, lines = [sys.executable, "-c", code], []
    with subprocess.Popen(command, cwd=Path(__file__).parent, env=environment, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            lines.append(line.decode())
            print(lines[-1], end="", flush=True)
    return "".join(lines), process.returncode


def write(section, text):
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, rest = PAGE.read_text(encoding="utf-8").split(start)
    PAGE.write_text(f"{before}{start}\n{text}\n{end}{rest.split(end)[1]}", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--write", action="store_true", help="put each section that ends into docs/performance.md")
    parser.add_argument("--smoke", action="store_true", help="one run at tiny sizes, which fails only on an error")
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, for a busy machine")
    asked = parser.parse_args()
    environment = os.environ | {"PYTHONUTF8": "1"} | ({"BENCHMARK_SMOKE": "1"} if asked.smoke else {})
    if asked.cpu:
        environment |= dict.fromkeys(("BENCHMARK_CPU", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"), "1")
    outcomes = {}
    for section in asked.sections or SECTIONS:
        began = time.perf_counter()
        text, status = run(section, environment)
        outcomes[section] = {0: "met", _MISSED: "ran" if asked.smoke else "missed"}.get(status, "failed")
        print(f"{section}: {outcomes[section]}, in {time.perf_counter() - began:.0f} s", file=sys.stderr)
        if asked.write and outcomes[section] != "failed":
            write(section, text)
    print("\n" + "; ".join(f"{section}: {outcome}" for section, outcome in outcomes.items()))
    return not set(outcomes.values()) <= {"met", "ran"}


if __name__ == "__main__":
    sys.exit(main())
