"""The sentence with which report.html opens. It says in plain words what the first table shows.

It is always about the first pipeline, which is the baseline of any others, and never about the best one. To
pick the best result out of many would flatter it.
"""

from collections.abc import Sequence

from candy_bio.core.names import first_few
from candy_bio.metrics.judging.failures import count_failed_comparisons, unscored_trials
from candy_bio.metrics.rates import Rate, percent
from candy_bio.reports.lines import (
    Line,
    distinct,
    evaluated_groups,
    figure_at,
    has_degraded_probes,
    in_words,
    threshold_groups,
)
from candy_bio.reports.study import Study
from candy_bio.reports.tables.cells import has_several_species
from candy_bio.reports.tables.controls import controls_of
from candy_bio.reports.tables.overview import GENERALISED_KEYS, error_keys

_VERDICTS = {
    "significantly better": "did significantly better",
    "significantly worse": "did significantly worse",
    "not significant": "did not differ significantly",
    "not tested": "could not be tested against it",
}


def summary_sentence(study: Study) -> str:
    """One sentence: how often the first pipeline erred, on whom, and what casts doubt on that."""
    first = study.main_lines[0]
    pipeline = first.labels["pipeline"]
    lines = [one for one in study.main_lines if (one.task, one.labels["pipeline"]) == (first.task, pipeline)]
    of_task = [line for line in study.lines if line.task == first.task]
    keys = error_keys(of_task, compared=bool(study.line_comparisons))  # the same rates as in the first table

    errors = _error_clauses(lines, keys)
    outcome = in_words(errors) if errors else "has no scored trials"
    clauses = [f"{_setting(lines)}, {pipeline} {outcome}"]
    clauses += _failure_clauses(lines, keys)
    clauses += _detector_clauses(lines)
    clauses += _other_pipelines(study, lines)
    clauses += _control_clauses(study)
    return "; ".join(clauses) + "."


def _setting(lines: Sequence[Line]) -> str:
    """On which data and at which threshold, such as "On the eval group, at a threshold set on dev"."""
    group, source = evaluated_groups(lines), threshold_groups(lines)
    setting = f"On the {group} group"
    if any(line.whole.run.simulated for line in lines):
        setting += " of simulated data"
    if any(line.whole.run.closed_set for line in lines):
        setting += ", whose people were seen in training"
    if len(lines) > 1:
        setting += f", across {len(lines)} {'conditions' if has_degraded_probes(lines) else 'protocols'}"
    elif lines[0].pooled:
        setting += f", over {lines[0].extent}"

    if not source:
        return f"{setting}, at the given threshold"
    if source == group:
        return f"{setting}, at a threshold set on that same group (which is optimistic)"
    return f"{setting}, at a threshold set on {source}"


def _error_clauses(lines: Sequence[Line], keys: tuple[str, str]) -> list[str]:
    """A clause for each kind of error that has any trials."""
    accepts, rejects = keys
    attacks = (
        "attacks of the worst species" if has_several_species(one.figures for one in lines) else "attacks"
    )
    errors: list[tuple[str, tuple[str, ...], str]]
    if lines[0].task == "pad":
        errors = [
            ("rejected", (rejects,), "real (bona fide) presentations"),
            ("accepted", (accepts,), attacks),
        ]
    else:
        first = lines[0].parts[0]
        comparisons = f"{first.result.unit} comparisons" if len(first.run.tables) > 1 else "comparisons"
        errors = [
            ("rejected", (rejects,), f"genuine (mated) {comparisons}"),
            ("accepted", (accepts,), f"impostor (non-mated) {comparisons}"),
            ("accepted", ("iapar",), attacks),
        ]

    clauses = []
    for verb, path, trials in errors:
        if rates := _rates(lines, path):
            clauses.append(f"{verb} {_share(rates)} of the {trials}")
    return clauses


def _detector_clauses(lines: Sequence[Line]) -> list[str]:
    """What an attack detector in front of the matcher gains, and what it costs."""
    accepted, rejected = _rates(lines, ("with_pad", "iapar")), _rates(lines, ("with_pad", "frr"))
    if not (accepted and rejected):
        return []
    return [
        f"behind the attack detector, it accepted {_share(accepted)} of those attacks and rejected "
        f"{_share(rejected)} of the genuine attempts"
    ]


def _rates(lines: Sequence[Line], path: tuple[str, ...]) -> list[Rate]:
    """The rate that these keys lead to, for each line that has trials for it."""
    rates = [figure_at(line.figures, path) for line in lines]
    return [rate for rate in rates if rate is not None and rate.trials]


def _share(rates: Sequence[Rate]) -> str:
    """One rate with its count, such as "3.70% (4 of 108)", or the range of several."""
    if len(rates) == 1:
        [rate] = rates
        count = f"{rate.errors:,} of {rate.trials:,}"
        if not rate.errors and rate.interval:  # no errors must not read as a perfect system
            count += f", though the true rate may be up to {percent(rate.interval[1])}%"
        return f"{percent(rate.rate)}% ({count})"
    fractions = [rate.errors / rate.trials for rate in rates]
    lowest, highest = percent(min(fractions)), percent(max(fractions))
    return f"{lowest}%" if lowest == highest else f"{lowest}% to {highest}%"


def _failure_clauses(lines: Sequence[Line], keys: tuple[str, str]) -> list[str]:
    """How many samples failed and how the rates treat them, if any did.

    If single comparisons failed, it counts comparisons, since their samples still have other scores.
    """
    tables = [line.whole.table for line in lines]
    if any(map(count_failed_comparisons, tables)):
        failures, things = [unscored_trials(table) for table in tables], "comparisons"
    else:
        failures, things = [line.whole.failures for line in lines if line.whole.failures.trials], "samples"
    if not any(rate.errors for rate in failures):
        return []
    treatment = "count as rejected" if keys[0] in GENERALISED_KEYS else "are left out of those rates"
    return [f"{_share(failures)} of the {things} failed, and {treatment}"]


def _other_pipelines(study: Study, lines: Sequence[Line]) -> list[str]:
    """The verdict on each other pipeline. With several protocols there is no one verdict to give."""
    pipeline = lines[0].labels["pipeline"]
    others = [name for name in distinct(run.pipeline for run in study.runs) if name != pipeline]
    names_by_verdict: dict[str, list[str]] = {}
    if len(lines) == 1:
        for one in study.line_comparisons:
            if one.baseline is lines[0].whole:
                names_by_verdict.setdefault(one.verdict, []).append(one.other.run.pipeline)

    clauses = [f"{first_few(names, 4)} {_VERDICTS[verdict]}" for verdict, names in names_by_verdict.items()]
    with_verdict = {name for names in names_by_verdict.values() for name in names}
    if rest := [name for name in others if name not in with_verdict]:
        clauses.append(f"the tables also show {first_few(rest, 4)}")
    return clauses


def _control_clauses(study: Study) -> list[str]:
    """A warning if any control beats chance, or if there are too few people to tell."""
    controls = [one.control for one in controls_of(study.runs) if not one.control.not_run]
    if names := distinct(control.name for control in controls if control.beats_chance):
        subject = in_words(names, "or the")
        return [f"but the {subject} alone also beats chance, so the rates may owe much to that"]
    if names := distinct(control.name for control in controls if not control.is_conclusive):
        return [f"there are too few people to tell whether the {in_words(names, 'or the')} alone would do"]
    return []
