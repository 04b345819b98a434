"""Time surveyframe against its peers, check that their answers agree, and print the ratios as Markdown.

Needs the extra `bench`. Exits with 1 if a target is missed or an answer differs.
"""

import argparse
import importlib
import sys

SECTIONS = (
    "against_svy",
    "large_files",
    "engines",
    "reading",
    "tab_book",
    "growth",
    "regressions",
    "two_phases",
    "survival",
    "randomized",
    "sensitive",
    "kernel",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}; all by default")
    missed = []
    for section in parser.parse_args().sections or SECTIONS:
        if not importlib.import_module(section).main():
            missed.append(section)
    print(f"\nMissed in: {', '.join(missed)}" if missed else "\nEvery target is met, and all answers agree.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
