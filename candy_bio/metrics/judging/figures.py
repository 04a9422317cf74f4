"""One group's figures at a threshold that was chosen elsewhere."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.blocks import in_memory, selected
from candy_bio.metrics.curves import equal_error_rate
from candy_bio.metrics.judging.failures import failure_rates, unenrolled_rows
from candy_bio.metrics.rates import ErrorCounter, Rate, combine, half_total, worst
from candy_bio.metrics.table import ATTACK, BONA_FIDE, KIND_NAMES, MATED, NON_MATED, ScoreTable

Figures = dict[str, Any]
"""By name: a `Rate`, an `Estimate`, a plain number, None where undefined, or a map of these."""


def verification_figures(table: ScoreTable, threshold: float, pad_threshold: float | None = None) -> Figures:
    """FMR and FNMR leave failures out. FAR, FRR and IAPAR count a failure to acquire as a rejection."""
    accepted, unenrolled = table.accepted(threshold), unenrolled_rows(table)
    figures = _decisions(table, accepted, unenrolled) | table.remembered(failure_rates)
    unscored = selected(table.kinds, ~table.scored)
    figures["unscored"] = {
        name.replace("-", "_"): int(np.count_nonzero(unscored == kind))
        for kind, name in KIND_NAMES["verification"].items()
    }
    if table.pad_scores is not None and pad_threshold is not None:
        accepted &= table.accepted(pad_threshold, table.pad_scores)
        figures["with_pad"] = _decisions(table, accepted, unenrolled)
    return figures


def _decisions(table: ScoreTable, accepted: NDArray[np.bool_], unenrolled: NDArray[np.bool_]) -> Figures:
    people = table.people

    def error_rates(among: Callable[[slice], Any]) -> tuple[Rate, Rate]:
        def trials(kind: int) -> ErrorCounter:
            rows = in_memory(lambda block: (table.kinds[block] == kind) & among(block), len(table))
            return ErrorCounter(rows, people)

        return trials(NON_MATED).rate(accepted), trials(MATED).rate(~accepted)

    (fmr, fnmr) = (far, frr) = (gfar, gfrr) = error_rates(table.scored.__getitem__)
    if not table.scored.all():
        gfar, gfrr = error_rates(lambda _: True)
        far, frr = error_rates(lambda rows: ~unenrolled[rows]) if unenrolled.any() else (gfar, gfrr)
    figures: Figures = {"fmr": fmr, "fnmr": fnmr, "hter": half_total(fmr, fnmr)}
    figures |= {"far": far, "frr": frr, "gfar": gfar, "gfrr": gfrr}
    figures["ghter"] = figures["hter"] if gfrr is fnmr else half_total(gfar, gfrr)
    if attacks := table.species():
        species = {
            name: ErrorCounter(rows & ~unenrolled, people).rate(accepted) for name, rows in attacks.items()
        }
        iapar = worst(species.values())
        pooled = ErrorCounter((table.kinds == ATTACK) & ~unenrolled, people).rate(accepted)
        figures |= {
            "iapar": iapar,
            "iapar_pooled": pooled,
            "riapar": combine([iapar, frr], [1, 1]),
            "species": species,
        }
    return figures


def pad_figures(table: ScoreTable, threshold: float) -> Figures:
    """A presentation with no response is in APNRR or BPNRR, and a rejection in the generalised rates."""
    people, accepted, attacks = table.people, table.accepted(threshold), table.species()
    attack, bona_fide = table.kinds == ATTACK, table.kinds == BONA_FIDE
    species = {
        name: ErrorCounter(rows & table.scored, people).rate(accepted) for name, rows in attacks.items()
    }
    apcer, pooled = worst(species.values()), ErrorCounter(attack & table.scored, people).rate(accepted)
    bpcer = ErrorCounter(bona_fide & table.scored, people).rate(~accepted)
    gapcer, gbpcer = apcer, bpcer
    if not table.scored.all():
        gapcer = worst(ErrorCounter(rows, people).rate(accepted) for rows in attacks.values())
        gbpcer = ErrorCounter(bona_fide, people).rate(~accepted)
    figures = {
        "apcer": apcer,
        "apcer_pooled": pooled,
        "bpcer": bpcer,
        "acer": half_total(apcer, bpcer),
        "acer_pooled": half_total(pooled, bpcer),
        "apnrr": ErrorCounter(attack, people).rate(~table.scored),
        "bpnrr": ErrorCounter(bona_fide, people).rate(~table.scored),
        "gapcer": gapcer,
        "gbpcer": gbpcer,
        "gacer": half_total(gapcer, gbpcer),
        "species": species,
        "species_apnrr": {
            name: ErrorCounter(rows, people).rate(~table.scored) for name, rows in attacks.items()
        },
    }
    if levels := table.role("level"):
        figures["levels"] = {
            level: worst(
                species[name] for name, rows in attacks.items() if (levels.codes[rows] == code).any()
            )
            for level, code in levels.present(attack).items()
            if level
        }
    return figures


def threshold_free_figures(table: ScoreTable) -> Figures:
    if table.missing_class():
        return dict.fromkeys(("eer", "auc", "d_prime", "cllr", "min_cllr"))
    classes = table.classes
    return {
        "eer": equal_error_rate(table),
        "auc": classes.auc(),
        "d_prime": classes.d_prime(),
        "cllr": classes.cllr(),
        "min_cllr": classes.min_cllr(),
    }
