"""The folds of a matcher that learns nothing, cut from one run over all of their trials."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from candy_bio.experiments.designs.folding import Folds
from candy_bio.experiments.verification import FUSION_NOTES, fused_hands, fusion_record
from candy_bio.metrics.labels import as_text
from candy_bio.runs.run import Run
from candy_bio.runtime.chain import Sample


def share_a_picture(folds: Folds, samples: Mapping[int, Sample]) -> bool:
    """Whether two folds hold copies of one picture, which only a run of each fold would fail."""
    seen: set[str] = set()
    for protocol in folds.protocols:
        judged = protocol.groups["eval"]
        pictures = {
            samples[id(source)].pixels for source in pd.concat([judged.references, judged.probes])["source"]
        }
        if seen & (pictures := pictures - {""}):
            return True
        seen |= pictures
    return False


def cut_fold(run: Run, people: list[str], in_sample: bool) -> Run:
    """The run with these people as eval and the rest as dev, on whom a hand's fusion is fitted anew."""
    judged, tables = set(map(as_text, people)), {}
    for unit, groups in run.score_tables.items():
        inside = groups["dev"].column("probe_person").where(judged.__contains__)
        parts = {"dev": groups["dev"][~inside], "eval": groups["dev"][inside]}
        parts |= {condition: table[inside] for condition, table in groups.items() if condition != "dev"}
        tables[unit] = {group: replace(table, name=f"{run.name} ({group})") for group, table in parts.items()}
    model = vars(run)["kept"]
    others = [person for person in model.tuned_on[0].people if as_text(person) not in judged]
    if len(tables) == 1:
        return replace(run, tables=tables, kept=model.retuned(None, others))
    fingers, hands = tables.values()
    scores = {group: fingers[group].scores.reshape(len(table), -1) for group, table in hands.items()}
    fusion, tables["hand"], notes = fused_hands(scores, hands, in_sample, run.name)
    return replace(
        run,
        tables=tables,
        kept=model.retuned(fusion, others),
        provenance={
            **run.provenance,
            **fusion_record(fusion, scores["dev"], tables["hand"]["dev"], in_sample),
        },
        notes=(*(note for note in run.notes if note not in FUSION_NOTES.values()), *notes),
    )
