"""The manual, the docstrings and the layers."""

import ast
import doctest
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import surveyframe
from manual import DOCS, ROOT, run_page

PACKAGE = Path(surveyframe.__file__).parent
LAYERS = [
    "errors",
    "interface",
    "numerics",
    "formula",
    "variance",
    "sources",
    "devices",
    "statistics",
    "design",
    "inference",
    "models",
    "estimands",
    "planning",
    "verbs",
    "report",
    "datasets",
]
MODULES = [module.name for module in pkgutil.walk_packages([str(PACKAGE)], "surveyframe.")]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(DOCS.glob("*.md"))) if "```python" in page.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pl.Config():
        assert run_page(page)


def test_the_examples_in_docstrings_run():
    results = {name: doctest.testmod(importlib.import_module(name)) for name in MODULES}
    assert not [name for name, result in results.items() if result.failed]
    assert sum(result.attempted for result in results.values()) > 100


def test_every_public_name_is_in_the_reference():
    reference = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("reference*.md"))
    assert not [name for name in surveyframe.__all__ if f"::: surveyframe.{name}\n" not in reference]


def test_every_verb_is_in_the_porting_guide():
    guide = (DOCS / "from-r.md").read_text(encoding="utf-8")
    assert not [name for name in surveyframe.__all__ if name.startswith("svy_") and name not in guide]


def test_the_papers_example_prints_both_papers(tmp_path):
    run = subprocess.run(
        [sys.executable, DOCS / "examples" / "papers.py"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert "Chaudhuri" in run.stdout
    assert "Adhiambo" in run.stdout


def test_imports_point_only_to_earlier_layers():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if path.name == "survey_design.py" and "pipeline" in getattr(node, "module", "").split("."):
                continue  # group_by and agg are methods, as in polars, of a class that the runner builds on
            if layer != "__init__" and isinstance(node, ast.ImportFrom) and node.module.startswith("surveyframe"):
                assert LAYERS.index(node.module.split(".")[1]) <= LAYERS.index(layer), (path, node.module)


def imported(path):
    """Every module that the file imports, and every name that it takes from one."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names)


def test_verbs_import_no_numpy_scipy_or_sibling():
    names = [(path.name, name) for path in (PACKAGE / "verbs").glob("*.py") for name in imported(path)]
    assert ("means.py", "surveyframe.inference.run.run") in names
    assert not [pair for pair in names if pair[1].startswith(("numpy", "scipy", "surveyframe.verbs", "."))]


def test_a_first_estimate_imports_nothing_heavy():
    code = (
        "import sys, polars as pl, surveyframe as sf;"
        "design = sf.SurveyDesign(pl.DataFrame({'y': [1, 2, 4], 'g': list('aab')}));"
        "sf.svy_mean(design, '~y + g'); sf.svy_glm(design, 'y ~ g');"
        "print(list({'pandas', 'pyarrow', 'formulaic', 'scipy.stats', 'altair', 'great_tables'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == "[]"
    )
