"""A finished run's pipeline and threshold, made ready for use.

A run holds neither code nor fitted models, so its pipeline is built and fitted again. The threshold is used
only if that pipeline then gives the scores which the run recorded.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import BUILT_IN
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.tasks import TASKS, Task
from candy_bio.experiments.experiment import Experiment
from candy_bio.experiments.runs.provenance import parameters
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runtime.seeding import seeded_pipeline
from candy_bio.experiments.sweep import with_settings
from candy_bio.metrics import Criterion, ScoreTable

CHECKED_SCORES = 4
TOLERANCE = 1e-3
"""As a share of the scores' spread: room for another processor's rounding, and for nothing else."""


class RebuiltRun:
    """`pipeline` is needed where the run's is not built in, since a run may never name code to execute."""

    task: Task
    option: str
    doubt: Callable[[Mapping[str, ScoreTable], str, float], str]

    def __init__(self, run: Run, pipeline: Any, criterion: str | None) -> None:
        self.run = run
        self.label = f"the {run.pipeline} run on {run.protocol}"
        if run.task != self.task or "hand" not in run.tables:
            raise InputError(f"{self.label} is not a `{TASKS[self.task].command}` run on four-finger hands")
        self.result = run.at(criterion or run.criteria[0], "hand")
        self._require_support(by_hand=criterion is not None and bool(Criterion.parse(criterion).threshold))
        request = run.provenance.get("request")
        if not request or not all(request["protocols"]):
            raise InputError(f"{self.label} does not name its protocol and data; run it by name")
        self.seed = request["seed"]
        self.pipeline = self._pipeline(pipeline, request)
        self.protocol = self._protocol(request)
        self.simulated = run.simulated or self.protocol.origin.simulated

    def _require_support(self, by_hand: bool) -> None:
        """A threshold that the operator gives as a number is their own responsibility."""
        doubt = self.doubt(self.run.score_tables["hand"], self.result.criterion, self.result.threshold)
        if doubt and not by_hand:
            raise InputError(
                f"{self.label} cannot support a decision: at {self.result.criterion} it {doubt}; "
                "repeat it with more people, a better pipeline or a stricter criterion"
            )

    def _pipeline(self, given: Any, request: dict[str, Any]) -> Pipeline:
        named = str(request["pipeline"])
        self.built_in = str(given or named).lower() in BUILT_IN[self.task]
        if not (given or self.built_in):
            raise InputError(
                f"{self.label} used {named!r}, which is not built in; if you trust it, give {self.option}"
            )
        pipeline = with_settings(
            seeded_pipeline(given or named, "hand", self.task, self.seed), request["settings"]
        )
        now, then = parameters(pipeline), self.run.provenance["parameters"]
        for name in now | then:
            if now.get(name) != then.get(name):
                raise self._stale(f"had {name} = {then.get(name)!r}, but it is {now.get(name)!r} now")
        return pipeline

    def _protocol(self, request: dict[str, Any]) -> Any:
        options = {key: request[key] for key in ("protocols", "data", "subjects", "seed", "impostors")}
        try:
            protocols = Experiment(task=self.task, anatomy="hand", **options).open_protocols()
        except InputError as error:
            raise InputError(
                f"{self.label} is rebuilt from its data, which cannot be opened: {error}"
            ) from None
        for protocol in protocols:
            if protocol.name == self.run.protocol:
                return protocol
        raise self._stale("names a protocol that no longer exists")

    def _rows(self, catalogues: Sequence[pd.DataFrame], keys: Sequence[str]) -> pd.DataFrame:
        """By key, because a folder that has grown since the run may be split into groups another way."""
        known = pd.concat(catalogues).drop_duplicates("key").set_index("key", drop=False)
        if missing := [key for key in keys if key not in known.index]:
            raise self._stale(f"used {missing[0]}, which is no longer in its data")
        return known.loc[list(keys)].reset_index(drop=True)

    def _require_same_scores(self, table: ScoreTable, score_row: Any) -> None:
        """Work out again some of the table's scores, from its lowest to its highest."""
        ranked = np.flatnonzero(np.isfinite(table.scores))
        ranked = ranked[np.argsort(table.scores[ranked], kind="stable")]
        spread = np.subtract(*np.quantile(table.scores[ranked], (0.75, 0.25)))
        for row in ranked[np.linspace(0, len(ranked) - 1, CHECKED_SCORES).astype(int)]:
            then = table.scores[row]
            try:
                now = score_row(row)
            except AcquisitionError as error:
                raise self._stale(f"scored a sample that now fails ({error})") from None
            if not abs(now - then) <= TOLERANCE * max(spread, abs(then)):
                raise self._stale(f"scored a sample {then:.5g}, which scores {now:.5g} now")

    def _stale(self, what: str) -> InputError:
        return InputError(f"{self.label} {what}, so its threshold does not apply; repeat the run")
