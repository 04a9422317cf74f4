"""How figures are written in the cells and the headings of tables. Rates are shown in percent."""

from collections.abc import Iterable, Sequence
from typing import Any

from candy_bio.metrics.judging.figures import FIGURES, Figure, Figures, figure_title
from candy_bio.metrics.rates import Rate, percent
from candy_bio.reports.lines import Line, Spread, distinct

PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
_HEADINGS = {
    "riapar": "RIAPAR (IAPAR + FRR)",
    "iapar_with_pad": "IAPAR with PAD",
    "identification_rate": "identified",
    "misses": "missed",
}
"""The columns that are headed neither by their figure's title nor by their key."""


def in_full(figure: Any) -> str:
    """A figure with any count and interval that it has, such as "8.00% (8/100) [3.52, 15.16]"."""
    if type(figure) is float:  # an `Estimate` is a float too, and has an interval to show
        return f"{figure:.4f}"
    return "n/a" if figure is None else str(figure)


def in_brief(figure: Any) -> str:
    """A rate in percent, without its count, its interval or the percent sign."""
    return percent(figure.rate if isinstance(figure, Rate) else figure)


def figure_text(key: str, figure: Any) -> str:
    """The figure of this key in full. A fraction that has no interval is shown in percent too."""
    definition = _definition(key)
    if type(figure) is float and definition and definition.is_fraction:
        return f"{percent(figure)}%"
    return in_full(figure)


def spread_text(spread: Spread | None, unit: str = "", *, is_fraction: bool = True) -> str:
    """A mean, followed by its standard deviation if it has one."""
    if spread is None:
        return "n/a"
    number = percent if is_fraction else in_full
    deviation = "" if spread.deviation is None else f" {PLUS_MINUS} {number(spread.deviation)}"
    return f"{number(spread.mean)}{unit}{deviation}"


def figure_heading(key: str, rows: Sequence[Figures]) -> str:
    """The heading of the figure with this key, in a table that shows these sets of figures."""
    if key in _HEADINGS:
        return _HEADINGS[key]
    if _definition(key) is None:
        return key.replace("_", " ")
    is_pad = key not in FIGURES["verification"] or any("apcer" in figures for figures in rows)
    return figure_title(key, "pad" if is_pad else "verification", has_several_species(rows))


def _definition(key: str) -> Figure | None:
    """The entry for this key in the table of figures, for either task."""
    return FIGURES["verification"].get(key) or FIGURES["pad"].get(key)


def has_several_species(rows: Iterable[Figures]) -> bool:
    """Whether any of these sets of figures counts more than one species of attack."""
    return any(len(figures.get("species", ())) > 1 for figures in rows)


def only_level(rows: Iterable[Figures]) -> str:
    """Such as "level B", if all the attacks behind these figures are of one level. Otherwise it is empty."""
    levels = {tuple(figures.get("levels", ())) for figures in rows}
    names = levels.pop() if len(levels) == 1 else ()
    return f"level {names[0]}" if len(names) == 1 else ""


def detector_names(lines: Sequence[Line]) -> str:
    """The detectors in front of the matchers of a vulnerability study. It is empty if none is named."""
    return " or ".join(distinct(line.parts[0].run.provenance.get("pad_pipeline") for line in lines))
