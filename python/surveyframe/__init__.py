"""Survey analysis with R-style formulas on polars frames."""

from typing import Any

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported when first used, so that a script starts quickly.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        return _load(name)
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    from surveyframe.interface.r_spellings import function_hint

    raise AttributeError(f"surveyframe has no {name!r}.{function_hint(name, __all__)}")
