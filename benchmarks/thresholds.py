"""Whether thresholds carry over to new people, over many draws of each size. All data is simulated.

120 people are scored once. Each draw takes its dev or Train people from them, and is judged on the others.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import candy_bio
from candy_bio.baselines import load_pipeline
from candy_bio.hardware.live.evidence import doubt_about_matcher
from candy_bio.metrics import choose_threshold
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.pipelines.detector_training import Training
from candy_bio.pipelines.held_out import fitted_fusion, fused_out_of_fold, non_mated_tail
from candy_bio.pipelines.preparation import fixed_start
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.protocols.model import Trials
from candy_bio.runs.thresholds import NonMatedTail, Thresholds
from candy_bio.runtime.engine import Engine

DRAWS = {4: 30, 8: 30, 16: 30, 40: 12, 120: 6}
"""By the number of people in the dataset, half of whom set the threshold."""
CRITERION = "fmr=0.1%"
Row = dict[str, object]


def all_against_all(pipeline: str) -> tuple[np.ndarray, ScoreTable]:
    [protocol] = verification_protocols(["P5"])
    sides = (pd.concat(protocol.catalogues[side::2], ignore_index=True) for side in (0, 1))
    run = candy_bio.verify(replace(protocol, groups={"dev": Trials(*sides)}), pipeline, in_sample=True)
    hands = run.score_tables["hand"]["dev"]
    return run.score_tables["finger"]["dev"].scores.reshape(len(hands), -1)[hands.scored], hands[hands.scored]


def as_p5(table: ScoreTable, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Trials among these people: each probe's mated one, and three others."""
    probe, reference, _ = table.persons()
    rows = np.flatnonzero(np.isin(probe, people) & np.isin(reference, people))
    keys = table.column("probe_key").codes[rows]
    order = np.lexsort((rng.random(len(rows)) - (table.kinds[rows] == MATED), keys))
    return rows[order][np.arange(len(rows)) - np.searchsorted(keys[order], keys[order]) < 4]


def hand_draws(scores: np.ndarray, table: ScoreTable, size: int) -> Iterator[Row]:
    (probe, reference, _), mated = table.persons(), table.kinds == MATED
    for rng in map(np.random.default_rng, range(DRAWS[size])):
        people = rng.permutation(120)
        dev, judged = (as_p5(table, half, rng) for half in np.split(people[:size], 2))
        new = np.isin(probe, people[-60:]) & np.isin(reference, people[-60:])
        paper = fitted_fusion(scores[dev], table[dev], "svm")
        fusion, held_out = fused_out_of_fold(scores[dev], table[dev], "svm")
        row: Row = {}
        for name, known, unknown in (
            ("finger", scores[dev], scores[new]),
            ("in-sample hand", paper(scores[dev]), paper(scores[new])),
            ("hand", held_out, fusion(scores[new])),
        ):
            threshold = choose_threshold(known[mated[dev]].ravel(), known[~mated[dev]].ravel(), CRITERION)
            if name == "hand":
                tail = NonMatedTail(
                    *non_mated_tail(fusion, scores[dev], replace(table[dev], scores=held_out))
                )
                tables = {"hand": {"dev": replace(table[dev], scores=held_out)}}
                run = candy_bio.Run("verification", "", "", "", True, tables, (CRITERION,), "")
                threshold = replace(run, thresholds=Thresholds(hand_tail=tail)).result().threshold
            row[f"{name} FMR"] = np.mean(unknown[~mated[new]] >= threshold)
            row[f"{name} FNMR"] = np.mean(unknown[mated[new]] < threshold)
        groups = {
            "dev": replace(table[dev], scores=held_out),
            "eval": replace(table[judged], scores=fusion(scores[judged])),
        }
        refused = bool(doubt_about_matcher(groups, CRITERION, threshold))
        yield row | {"live refuses": refused, "live FMR": np.nan if refused else row["hand FMR"]}


def pad_draws(everyone: Training, engine: Engine, size: int) -> Iterator[Row]:
    person, attack = everyone.catalogue["person"], (everyone.catalogue["species"] != "").to_numpy()
    targets = person[attack].unique()
    others, attacked = np.setdiff1d(person.unique(), targets), max(1, round(size / 6) // 2)
    for rng in map(np.random.default_rng, range(DRAWS[size] // 2)):
        people = [*rng.permutation(targets)[:attacked], *rng.permutation(others)[: size // 2 - attacked]]
        chosen = everyone.examples.where(person.isin(people).to_numpy()[everyone.examples.rows])
        rows = chosen.rows
        training = replace(
            everyone,
            catalogue=everyone.catalogue.iloc[rows],
            samples=[everyone.samples[row] for row in rows],
            examples=chosen._replace(rows=np.arange(len(rows))),
        )
        _, scores = training.fit().score(engine, everyone.samples, "")
        new = ~person.isin(people).to_numpy() & ~np.isnan(scores)
        row: Row = {}
        for way, train in (
            ("in-sample ", scores[rows]),
            ("", training.held_out_scores(engine, scores[rows], "").scores),
        ):
            threshold = choose_threshold(train[~attack[rows]], train[attack[rows]], "eer")
            row[f"{way}Train EER"] = np.mean(train[~attack[rows]] < threshold)
            row[f"{way}APCER"] = np.mean(scores[new & attack] >= threshold)
            row[f"{way}BPCER"] = np.mean(scores[new & ~attack] < threshold)
        yield row


def show(title: str, draws: dict[int, Iterator[Row]]) -> None:
    means = pd.DataFrame({size: pd.DataFrame(rows).mean() for size, rows in draws.items()})
    print(
        f"\n{title}: mean percent on new people, by the dataset's size\n{(100 * means).round(3)}", flush=True
    )


def main() -> None:
    names = sys.argv[1:] or ["ridge", "candy", "multicue", "normals-gmm"]
    for name in names:
        if name in ("multicue", "normals-gmm"):
            [protocol] = pad_protocols(["candy"])
            whole = replace(protocol, groups={"train": pd.concat(protocol.catalogues, ignore_index=True)})
            with Engine() as engine:
                pipeline = load_pipeline(name, "hand", "pad")
                start = fixed_start(pipeline, "pad", engine.empty_chain)
                everyone = Training.of(whole, pipeline, start, engine, name)
                show(
                    f"{name} at the EER, pooled", {size: pad_draws(everyone, engine, size) for size in DRAWS}
                )
            continue
        scores, table = all_against_all(name)
        show(f"{name} at {CRITERION}", {size: hand_draws(scores, table, size) for size in DRAWS})
        gap = np.median(scores[table.kinds == MATED]) - np.median(scores)
        poor = scores + np.random.default_rng(0).normal(0, gap / 2.5, scores.shape)
        show(
            f"{name} with noise added to its scores", {size: hand_draws(poor, table, size) for size in DRAWS}
        )


if __name__ == "__main__":
    main()
