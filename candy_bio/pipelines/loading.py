"""A run's own copy of a pipeline, made with the run's seed."""

import sys
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import load_pipeline
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.tasks import Task
from candy_bio.runtime.digest import is_built_in
from candy_bio.runtime.seeding import seeded, unset_seeds


def seeded_pipeline(spec: Any, anatomy: Anatomy, task: Task, seed: int) -> Pipeline:
    """Load a pipeline with its random numbers fixed, and give the seed to each built-in step that has none.

    A user's steps are seeded call by call instead, by `seeded`.
    """
    torch_was_loaded = "torch" in sys.modules
    with seeded(seed):
        pipeline = load_pipeline(spec, anatomy, task)
    if not torch_was_loaded and "torch" in sys.modules:
        # The user's file imported torch after the seeding, so its network's first weights are not seeded.
        return seeded_pipeline(spec, anatomy, task, seed)
    for _, step in pipeline.steps:
        if is_built_in(step):
            for owner, name in unset_seeds(step):
                setattr(owner, name, seed)
    return pipeline
