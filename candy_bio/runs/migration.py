"""Reading the run folders of releases 0.1 and 0.2, which have format version 1.

Version 1 kept everything about a run in one dict, "provenance". It held the request of the whole experiment
under "experiment" (from 0.2 on), and this run's share of that request under "request". The run's job is put
together from the two.
"""

import re
from collections.abc import Mapping
from pathlib import PurePath, PurePosixPath
from typing import Any

from candy_bio.runs.job import IN_MEMORY
from candy_bio.runs.run import Provenance

Json = dict[str, Any]
_RANDOMLY_TRAINED = ("Cnn", "CnnClassifier", "GaussianMixtures")


def upgraded(description: Json) -> Json:
    """The description of a run at version 2, from its description at version 1."""
    old = description["provenance"]
    model = old.get("model", {})
    tail = old.get("stranger_tail")
    is_of_people = "person" in description["units"]  # made from a run's scores, with a copy of its request
    thresholds = {
        "kept": model.get("thresholds", {}),
        "hand_tail": {"shares": tail["shares"], "scores": tail["scores"]} if tail else None,
        "decision_point": old.get("decision_point"),
        "detector": old.get("pad_threshold"),
    }
    return description | {
        "provenance": {key: value for key, value in old.items() if key in Provenance.__annotations__},
        "job": _job(description) if "request" in old and not is_of_people else None,
        "part": old.get("part"),
        "thresholds": thresholds,
        "sweep": old.get("sweep", []),
        "searches": {},
        "training_seeds": _training_seeds(old.get("parameters", {})),
        "cost": None,
        "account": None,
        "closed_set": False,
        "model_history": model.get("history", ""),
    }


def _training_seeds(parameters: Json) -> dict[str, int]:
    """The seeds of the built-in steps whose training was random. Of a user's own steps, it is not known."""
    random_steps = [name for name, kind in parameters.items() if kind in _RANDOMLY_TRAINED]
    return {name: parameters.get(f"{name}__seed") or 0 for name in random_steps}


def _job(description: Json) -> Json:
    """The run's job as version 2 stores it."""
    old = description["provenance"]
    own = old["request"]
    whole = own | old.get("experiment", {})
    part = old.get("part") or {"protocol": description["protocol"]}
    source = _protocol_source(part["protocol"], whole["protocols"], own["protocols"])
    protocol = {
        "name": part["protocol"],
        "source": source,
        "member": _own_name(part["protocol"]),
        "data": whole["data"] or (old.get("data_folder") if _is_copy(source) else None),
        "anatomy": whole.get("anatomy") or old.get("anatomy"),
        "subjects": whole["subjects"],
        "impostors": whole["impostors"],
        "level": whole["level"],
        "criteria": whole.get("criteria", description["criteria"]),
    }
    job = {
        "task": description["task"],
        "protocol": protocol,
        "pipeline": _pipeline(description["pipeline"], old, whole),
        "seed": own["seed"],
        "is_repeat": part.get("seed") is not None,
        "in_sample": own.get("in_sample", False),
        "measures_quality": whole.get("quality") == "vein_quality",
    }
    if part.get("fold"):
        job["fold"] = part["fold"], whole["folds"]
    if part.get("condition"):
        kind, level = part["condition"].split("=")
        job["condition"] = kind, float(level)
    if "pad_pipeline" in old:
        job["detector"] = whole.get("detector", old["pad_pipeline"]), whole.get("detector_criterion")
    if whole.get("train_on"):
        job["training"] = _training_job(job, old, whole)
    elif "model" in old:
        job["model"] = IN_MEMORY
    if "model" in old:
        job["pipeline"] = {"name": description["pipeline"], "source": own["pipeline"]}
    return job


def _pipeline(name: str, old: Json, whole: Json) -> Json:
    """The pipeline with those of the request's changes that applied to it."""
    # A variant's run was called "PIPELINE, VARIANT". The longest name that fits is the whole of it.
    variants = whole.get("variants", {})
    fitting = [variant for variant in variants if name.endswith(f", {variant}")]
    variant = variants[max(fitting, key=len)] if fitting else {}

    def own(changes: Mapping[str, Any]) -> Json:
        return {key: value for key, value in changes.items() if key in old["parameters"].keys() - variant}

    return {
        "name": name,
        "source": old["request"]["pipeline"] or IN_MEMORY,
        "settings": own(whole["settings"]),
        "variant": variant,
        "sweep": own(whole.get("sweep", {})),
    }


def _training_job(job: Json, old: Json, whole: Json) -> Json:
    """The job that made the model of a run with --train-on."""
    source, data, subjects = whole["train_on"], whole["train_data"], None
    if _is_copy(source):
        data = data or old["train_folder"]
    elif data is None and old["train_folder"] in (None, old["data_folder"]):
        data, subjects = whole["data"], whole["subjects"]
    name = PurePosixPath(source).name if _is_copy(source) else source
    protocol = {"name": name, "source": source, "member": name, "data": data, "subjects": subjects}
    return {
        "task": job["task"],
        "protocol": protocol | {key: job["protocol"][key] for key in ("anatomy", "criteria")},
        "pipeline": job["pipeline"],
        "seed": job["seed"],
        "in_sample": whole["in_sample"],
        "scores_eval": bool(whole["sweep"]),
    }


def _protocol_source(name: str, sources: list[str], originals: list[str | None]) -> str:
    """Which of an experiment's protocols gave the run of this name.

    `sources` has the names of the copies in the run folder, and `originals` where each was copied from.
    """
    if len(sources) == 1:
        return sources[0]
    member = _own_name(name)
    folder, _, last = member.partition("/")
    apart = name.removeprefix(member).strip(" ()")

    def fit(place: int) -> tuple[bool, ...]:
        """The ways in which a source resembles the name, with the most telling first."""
        words = PurePosixPath(sources[place].replace("\\", "/")).parts
        is_in_folder = folder in words or re.sub(r"\W+", "-", member) in words
        return is_in_folder, last in words, apart in PurePath(originals[place] or "").parts

    best = max(range(len(sources)), key=fit)
    is_folder = _is_copy(sources[best]) or PurePath(sources[best]).is_absolute()
    return sources[best] if is_folder and fit(best)[0] else member


def _own_name(name: str) -> str:
    """A protocol's name, less the folder in brackets that told it from another of that name."""
    return re.sub(r" \([^()]*\)$", "", name)


def _is_copy(source: str) -> bool:
    """Whether a protocol's source is the copy of its lists in the run folder."""
    return source.startswith("inputs/")
