"""The table of figures: what each one counts, and how it is worked out for one group of trials.

`evaluate` and `--figure` read `FIGURES`, so a new entry is computed, saved and offered with no other change.
The reports' other tables choose their own columns. docs/reference/metrics.md defines each figure in words.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.tasks import Task
from candy_bio.metrics.curves import equal_error_rate
from candy_bio.metrics.judging.failures import failure_rates, unenrolled_rows, unscored_counts
from candy_bio.metrics.judging.identification import search_errors
from candy_bio.metrics.judging.tandem import tandem_point
from candy_bio.metrics.rates import Errors, Rate, combine, worst
from candy_bio.metrics.table import ATTACK, BONA_FIDE, MATED, NON_MATED, ScoreTable
from candy_bio.metrics.table.labels import spellings

Figures = dict[str, Any]
"""By name: a `Rate`, an `Estimate`, a plain number, None where undefined, or a map of these."""
Occasion = Literal["always", "with attacks", "with both classes", "with a detector", "when asked"]
"""What a table must have for a figure to be computed. "when asked" means only if `--figure` names it."""


@dataclass(frozen=True)
class ErrorRate:
    """The share of one class's trials that the threshold decides wrongly."""

    kind: int
    """The class: MATED, NON_MATED or ATTACK. BONA_FIDE is a detector's name for MATED."""
    among: Literal["scored", "enrolled", "all"]
    """The trials that count: those with a score, those on an enrolled reference, or all.

    A trial that counts and has no score is a rejection.
    """
    worst_species: bool = False
    """Whether the rate is that of the attack species for which it is highest."""
    no_response: bool = False
    """Whether the error is to have no score, whatever the threshold."""


@dataclass(frozen=True)
class SearchRate:
    """The share of one-to-many searches that go wrong."""

    name: Literal["misses", "fnir", "fpir"]


@dataclass(frozen=True)
class Sum:
    """The sum of two rates, times a weight."""

    first: ErrorRate
    second: ErrorRate
    weight: float = 0.5


@dataclass(frozen=True)
class Figure:
    """An entry in the table of figures."""

    title: str
    definition: ErrorRate | SearchRate | Sum | Callable[[ScoreTable], Any]
    """How the figure is worked out. A function gets only the table, so it depends on no threshold."""
    computed: Occasion = "always"
    """When `evaluate` computes it. With a class missing, a figure that needs both is None."""
    is_fraction: bool = True
    """Whether the figure is printed as a percentage."""
    higher_is_better: bool = False
    """It decides which method is marked best. If the definition is an `ErrorRate` or a `SearchRate`, the
    figure is then one minus that rate, as TAR is of FRR."""

    @property
    def of_worst_species(self) -> bool:
        """Whether the figure is about the worst attack species alone."""
        rate = self._first_term
        return isinstance(rate, ErrorRate) and rate.worst_species

    @property
    def rejects_failures(self) -> bool:
        """Whether a sample that failed counts as a rejection, and is not left out."""
        rate = self._first_term
        if isinstance(rate, ErrorRate):
            return rate.among != "scored" and not rate.no_response
        return isinstance(rate, SearchRate) or self.computed == "with a detector"

    @property
    def leaves_out_unenrolled(self) -> bool:
        """Whether the figure counts failed probes, but not the references that failed to enrol."""
        rate = self._first_term
        return isinstance(rate, ErrorRate) and rate.among == "enrolled"

    @property
    def _first_term(self) -> object:
        """The definition, or its first rate if it is a sum."""
        return self.definition.first if isinstance(self.definition, Sum) else self.definition


FMR = ErrorRate(NON_MATED, "scored")
FNMR = ErrorRate(MATED, "scored")
FAR = ErrorRate(NON_MATED, "enrolled")
FRR = ErrorRate(MATED, "enrolled")
GFAR = ErrorRate(NON_MATED, "all")
GFRR = ErrorRate(MATED, "all")
IAPAR = ErrorRate(ATTACK, "enrolled", worst_species=True)
APCER = ErrorRate(ATTACK, "scored", worst_species=True)
APCER_POOLED = ErrorRate(ATTACK, "scored")
BPCER = ErrorRate(BONA_FIDE, "scored")
APNRR = ErrorRate(ATTACK, "all", no_response=True)
GAPCER = ErrorRate(ATTACK, "all", worst_species=True)
GBPCER = ErrorRate(BONA_FIDE, "all")


def _of_curve(
    title: str,
    function: Callable[[ScoreTable], Any],
    *,
    is_fraction: bool = True,
    higher_is_better: bool = False,
) -> Figure:
    """Return the entry of a figure that describes the whole curve, and so needs both classes."""
    return Figure(title, function, "with both classes", is_fraction, higher_is_better)


def _tandem_eer(table: ScoreTable) -> float | None:
    """Return the tandem EER, or None if the matcher or the detector lacks a class."""
    point = table.cached(tandem_point)
    return None if point is None else point.eer


_OF_THE_CURVE = {
    "eer": _of_curve("EER", equal_error_rate),
    "auc": _of_curve("AUC", lambda table: table.classes.auc(), is_fraction=False, higher_is_better=True),
    "d_prime": _of_curve(
        "d'", lambda table: table.classes.d_prime(), is_fraction=False, higher_is_better=True
    ),
    "cllr": _of_curve("Cllr", lambda table: table.classes.cllr(), is_fraction=False),
    "min_cllr": _of_curve("min Cllr", lambda table: table.classes.min_cllr(), is_fraction=False),
}
FIGURES: dict[Task, dict[str, Figure]] = {
    "verification": {
        "fmr": Figure("FMR", FMR),
        "fnmr": Figure("FNMR", FNMR),
        "hter": Figure("HTER", Sum(FMR, FNMR)),
        "far": Figure("FAR", FAR),
        "frr": Figure("FRR", FRR),
        "tar": Figure("TAR", FRR, "when asked", higher_is_better=True),
        "gfar": Figure("GFAR", GFAR),
        "gfrr": Figure("GFRR", GFRR),
        "ghter": Figure("GHTER", Sum(GFAR, GFRR)),
        "iapar": Figure("IAPAR", IAPAR, "with attacks"),
        "iapar_pooled": Figure("IAPAR (pooled)", ErrorRate(ATTACK, "enrolled"), "with attacks"),
        "riapar": Figure("RIAPAR", Sum(IAPAR, FRR, weight=1), "with attacks"),
        "fte": Figure("FTE", lambda table: table.cached(failure_rates)["fte"]),
        "fta": Figure("FTA", lambda table: table.cached(failure_rates)["fta"]),
        "rank": Figure("Rank", SearchRate("misses"), "when asked", higher_is_better=True),
        "fnir": Figure("FNIR", SearchRate("fnir"), "when asked"),
        "fpir": Figure("FPIR", SearchRate("fpir"), "when asked"),
        **_OF_THE_CURVE,
        "tandem_eer": Figure("tandem EER", _tandem_eer, "with a detector"),
    },
    "pad": {
        "apcer": Figure("APCER", APCER),
        "apcer_pooled": Figure("APCER (pooled)", APCER_POOLED),
        "bpcer": Figure("BPCER", BPCER),
        "acer": Figure("ACER", Sum(APCER, BPCER)),
        "acer_pooled": Figure("ACER (pooled)", Sum(APCER_POOLED, BPCER)),
        "apnrr": Figure("APNRR", APNRR),
        "bpnrr": Figure("BPNRR", ErrorRate(BONA_FIDE, "all", no_response=True)),
        "gapcer": Figure("GAPCER", GAPCER),
        "gbpcer": Figure("GBPCER", GBPCER),
        "gacer": Figure("GACER", Sum(GAPCER, GBPCER)),
        **_OF_THE_CURVE,
    },
}


def figure_title(name: str, task: Task, several_species: bool = False) -> str:
    """Return a figure's heading. With several attack species, it says "worst species" or "pooled"."""
    figure = FIGURES[task][name]
    if several_species and figure.of_worst_species:
        return f"{figure.title} (worst species)"
    if several_species and pools_species(name, task):
        return f"{figure.title} (pooled)"
    return figure.title


def pools_species(name: str, task: Task) -> bool:
    """Return whether a figure takes all attacks together, although its title does not say so."""
    return name in _OF_THE_CURVE if task == "pad" else name == "tandem_eer"


@dataclass(frozen=True, eq=False)
class Decisions:
    """A group's trials, decided at a threshold. Every rate is counted here."""

    table: ScoreTable
    threshold: float
    """It applies to `table.scores`, where higher is always better."""
    pad_threshold: float | None = None
    """If given, the detector must accept a probe as well."""
    rank: int = 1
    """The rank within which a search must find its mate."""
    _counted: dict[tuple[ErrorRate, str | None], Rate] = field(default_factory=dict, init=False, repr=False)

    def value(self, figure: Figure) -> Any:
        """Return what the figure's definition gives for these trials, or None where it is undefined."""
        definition = figure.definition
        if isinstance(definition, Sum):
            rates = [self.rate(definition.first), self.rate(definition.second)]
            return combine(rates, [definition.weight] * 2)
        if isinstance(definition, ErrorRate):
            return self.rate(definition)
        if isinstance(definition, SearchRate):
            return self.errors(definition).rate()
        if figure.computed == "with both classes" and self.table.missing_class():
            return None
        return self.table.cached(definition)

    def failures_left_out(self, figure: Figure) -> NDArray[np.bool_]:
        """Return the trials that the figure does not count, because one of their samples failed."""
        definition, table = figure.definition, self.table
        if isinstance(definition, Sum):
            rates = [definition.first, definition.second]
        elif isinstance(definition, ErrorRate):
            rates = [definition]
        elif figure.computed == "with both classes":
            rates = [ErrorRate(MATED, "scored"), ErrorRate(table.negative, "scored")]
        else:
            rates = []
        left_out = np.zeros(len(table), bool)
        for rate in rates:
            left_out |= table.rows_of(rate.kind) & ~self.errors(rate).among
        return left_out

    def rate(self, definition: ErrorRate, species: str | None = None) -> Rate:
        """Return the rate that the definition describes, or the same rate for one attack species."""
        if definition.worst_species and species is None:
            return worst(self.by_species(definition).values())
        # Without failures most definitions count the same trials, and those are counted once.
        among = "all" if self._all_scored else definition.among
        key = replace(definition, among=among, worst_species=False), species
        if key not in self._counted:
            self._counted[key] = self.errors(*key).rate()
        return self._counted[key]

    def by_species(self, definition: ErrorRate) -> dict[str, Rate]:
        """Return the rate of each attack species."""
        return {name: self.rate(definition, name) for name in self.species}

    def worst_species(self, definition: ErrorRate) -> str | None:
        """Return the name of the species with the highest rate, or None if no species has trials."""
        rates = {
            name: rate.rate for name, rate in self.by_species(definition).items() if rate.rate is not None
        }
        return max(rates, key=rates.__getitem__, default=None)

    def errors(self, definition: ErrorRate | SearchRate, species: str | None = None) -> Errors:
        """Return the trials that a rate counts, and those that went wrong."""
        table = self.table
        if isinstance(definition, SearchRate):
            return search_errors(table, self.threshold, self.rank)[definition.name]
        among = table.rows_of(definition.kind, scored=definition.among == "scored")
        if definition.among == "enrolled":
            among[self._unenrolled] = False
        if species is not None:
            among &= self.species[species]
        if definition.no_response:
            return Errors(table, among, ~table.scored)
        return Errors(table, among, ~self._accepted if definition.kind == MATED else self._accepted)

    @cached_property
    def species(self) -> dict[str, NDArray[np.bool_]]:
        """The rows of each attack species."""
        return self.table.species()

    @cached_property
    def _accepted(self) -> NDArray[np.bool_]:
        """The rows that the matcher accepts, and that the detector accepts too if there is one."""
        accepted = self.table.accepted(self.threshold)
        if self.pad_threshold is not None:
            accepted &= self.table.passes_detector(self.pad_threshold)
        return accepted

    @cached_property
    def _all_scored(self) -> bool:
        return bool(self.table.scored.all())

    @cached_property
    def _unenrolled(self) -> NDArray[np.bool_]:
        return unenrolled_rows(self.table)


def threshold_figures(table: ScoreTable, threshold: float, pad_threshold: float | None = None) -> Figures:
    """Return one group's figures at a given threshold, and its failures."""
    figures = _figures_at(Decisions(table, threshold))
    if table.task == "verification":
        figures["unscored"] = unscored_counts(table)
        if table.pad_scores is not None and pad_threshold is not None:
            figures["with_pad"] = _figures_at(Decisions(table, threshold, pad_threshold))
    return figures


def _figures_at(decisions: Decisions) -> Figures:
    """Return the figures that `evaluate` gives for these decisions, with the rates of each attack species."""
    table = decisions.table
    wanted = ("always", "with attacks") if decisions.species else ("always",)
    figures = {}
    for name, figure in FIGURES[table.task].items():
        # A function of the table, such as FTE, is the same behind a detector, so it is not given twice.
        is_repeated = decisions.pad_threshold is not None and callable(figure.definition)
        if figure.computed in wanted and not is_repeated:
            figures[name] = decisions.value(figure)
    if table.task == "pad":
        figures["species"] = decisions.by_species(APCER)
        figures["species_apnrr"] = decisions.by_species(APNRR)
        if table.role("level"):
            figures["levels"] = {
                level: worst(figures["species"][name] for name in names)
                for level, names in species_by_level(table).items()
            }
    elif decisions.species:
        figures["species"] = decisions.by_species(IAPAR)
    return figures


def threshold_free_figures(table: ScoreTable) -> Figures:
    """Return the figures of a group's whole curve, such as its EER."""
    wanted = ("with both classes", "with a detector") if table.has_detector else ("with both classes",)
    figures = {}
    for name, figure in FIGURES[table.task].items():
        if figure.computed in wanted:
            figures[name] = Decisions(table, np.nan).value(figure)
    return figures


def species_by_level(table: ScoreTable) -> dict[str, list[str]]:
    """Return the names of the attack species of each level, or nothing if the table gives no levels."""
    if (levels := table.role("level")) is None:
        return {}
    species = table.species()
    by_level = {}
    for level, written_as in spellings(levels.used(table.kinds == ATTACK)).items():
        if level:
            in_level = levels.where(written_as.__contains__)
            by_level[level] = [name for name, rows in species.items() if in_level[rows].any()]
    return by_level
