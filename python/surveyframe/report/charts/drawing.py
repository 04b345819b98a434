"""What the charts share: their data, safe text, scales, and lines with bands."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from surveyframe.errors import LimitError
from surveyframe.interface.extras import optional

MAX_MARKS = 5_000
MAX_CURVES = 20
WIDTH, HEIGHT = 420, 280
INK = "#1f4e79"
_JOINER = "\N{WORD JOINER}"
# Vega keeps values in JavaScript objects, which have these names already.
_RESERVED = re.compile(
    r"constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf|__\w+__"
)


def altair() -> Any:
    return optional("altair", "plot")


def safe(text: str) -> str:
    """With invisible joiners. altair puts its JSON in a script element unescaped, which text must not end."""
    return text + _JOINER if _RESERVED.fullmatch(text) else re.sub(r"<(?=[/!A-Za-z])", f"<{_JOINER}", text)


def kept_apart(keys: Sequence[Hashable], texts: Sequence[str]) -> list[str]:
    """Texts that differ, if only invisibly, wherever the keys do."""
    names: dict[Hashable, str] = {}
    uses = Counter[str]()
    for key, text in zip(keys, texts, strict=True):
        if key not in names:
            names[key] = text + _JOINER * uses[text]
            uses[text] += 1
    return [names[key] for key in keys]


def check_marks(count: int) -> None:
    if count > MAX_MARKS:
        raise LimitError(
            f"A chart is limited to {MAX_MARKS:,} marks, and this has {count:,}. Use fewer rows or domains."
        )


def chart_of(fields: Mapping[str, Sequence[Any]]) -> Any:
    """The field names are ours, since Vega-Lite would read dots and brackets in users' as paths."""
    check_marks(len(next(iter(fields.values()))))
    rows = [
        {"order": place, **dict(zip(fields, map(_as_json, row), strict=True))}
        for place, row in enumerate(zip(*fields.values(), strict=True))
    ]
    alt = altair()
    return alt.Chart(alt.Data(values=rows))


def _as_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return safe(value) if isinstance(value, str) else value


def as_listed() -> Any:
    """The order of the rows. A list of names would become an expression too deep for Vega."""
    return altair().EncodingSortField("order", op="min")


def colour(field: str, title: str, names: Sequence[str]) -> Any:
    alt = altair()
    scale = alt.Scale(scheme="tableau10" if len(set(names)) <= 10 else "tableau20")
    legend = alt.Legend(symbolOpacity=1, labelLimit=260, titleLimit=260)
    return alt.Color(f"{field}:N", sort=as_listed(), title=safe(title) or None, scale=scale, legend=legend)


def value_axis(title: str | None, *, percent: bool = False, ratios: Sequence[float | None] = ()) -> dict[str, Any]:
    """A channel's keywords. `ratios` are the values that a log axis must hold."""
    alt = altair()
    axis = {"title": title and safe(title), "gridColor": "#eeeeee"}
    if not ratios:
        axis |= {"format": "~%"} if percent else {}
        return {"scale": alt.Scale(zero=False), "axis": alt.Axis(tickCount=6, **axis)}
    logs = [0.0, *(math.log10(value) for value in ratios if value and 1e-100 < value < 1e100)]
    margin = (max(logs) - min(logs)) / 20 or 0.1
    low, high = 10 ** (min(logs) - margin), 10 ** (max(logs) + margin)
    ticks = _ratio_ticks(low, high)
    return {
        "scale": alt.Scale(type="log", domain=[low, high], nice=False, clamp=True),
        "axis": alt.Axis(values=ticks, format="~g", labelOverlap=True, labelFlush=False, **axis),
    }


def _ratio_ticks(low: float, high: float) -> list[float]:
    """Round numbers, 1 among them."""
    if high / low < 3:
        step = next(
            size for power in range(-12, 1) for unit in (1, 2, 5) if (high - low) / (size := unit * 10.0**power) < 7
        )
        return [round(count * step, 12) for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for units in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
        ticks = [tick for power in powers for unit in units if low <= (tick := float(f"{unit}e{power}")) <= high]
        if len(ticks) <= 7:
            return ticks
    return [10.0**power for power in powers if power % (len(powers) // 5) == 0 and low <= 10.0**power <= high]


def null_line(base: Any, channel: str, value: float) -> Any:
    """Where there is no difference."""
    rule = base.transform_aggregate(rows="count()").mark_rule(color="#555555", strokeDash=[4, 3])
    return rule.encode(**{channel: altair().datum(value)})


def lines_with_bands(base: Any, axis: Mapping[str, Any], *, points: bool = False, **curve: Any) -> list[Any]:
    alt = altair()
    band = base.mark_area(opacity=0.18, color=INK, **curve).encode(y=alt.Y("conf_low:Q", **axis), y2="conf_high:Q")
    estimate = base.encode(y=alt.Y("estimate:Q", **axis))
    dots = [estimate.mark_point(filled=True, size=40, opacity=1, color=INK)] if points else []
    return [band, estimate.mark_line(color=INK, **curve), *dots]


def with_notes(chart: Any, notes: Sequence[str]) -> Any:
    if not notes:
        return chart
    looks = {"orient": "bottom", "anchor": "start", "fontSize": 10, "fontWeight": "normal", "offset": 10}
    return chart.properties(title=altair().Title(list(map(safe, notes)), **looks))
