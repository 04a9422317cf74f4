"""`--as-published`: how each paper ran its protocols, where that differs from our defaults.

docs/reference/protocols.md lists the differences, with the reason for each default.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from candy_bio.core.errors import InputError
from candy_bio.protocols.builtin import candy, dorsal
from candy_bio.protocols.named import folder_of
from candy_bio.runs.job import DetectorChoice, Job, PipelineChoice, PipelineLike

AS_PUBLISHED = (
    "This run follows the paper's method, and not candy-bio's defaults. Its figures can be compared with the "
    "paper's only on the paper's data."
)
_OTSU = {"region__mask": "otsu"}
_DORSAL_STUDY = "dorsal/vulnerability"
_DORSAL_DETECTOR = "hog-svm"


@dataclass(frozen=True)
class _Way:
    """How a paper ran one protocol."""

    pipelines: Sequence[str]
    """Those in its tables, the proposed one first."""
    settings: Mapping[str, str] = field(default_factory=dict)
    criteria: Sequence[str] = ()
    """With none, the protocol's own criteria are the paper's."""
    others: Sequence[str] = ()
    """Pipelines that the paper tried and did not tabulate. They run only if they are named."""


_WAYS = {
    **dict.fromkeys(candy.CHANNELS, _Way(["candy"], _OTSU, others=["mc"])),
    "candy": _Way(["normals-gmm"]),
    **dict.fromkeys(dorsal.DEVICES, _Way([_DORSAL_DETECTOR, "lbp-svm"], _OTSU, [dorsal.VOTE])),
    _DORSAL_STUDY: _Way(["sift"], _OTSU),
}


def published_jobs(jobs: Sequence[Job], pipelines: Mapping[str, PipelineLike]) -> list[Job]:
    """Each protocol's job as its paper ran it, with the paper's pipelines or the named ones among them."""
    published = []
    for job in jobs:
        way = _way_of(job)
        allowed = [*way.pipelines, *way.others]
        for name, source in pipelines.items():
            if not isinstance(source, str) or source.lower() not in allowed:
                raise InputError(
                    f"--as-published runs {' or '.join(allowed)} on {job.protocol.name}, so it cannot take "
                    f"the pipeline {name}; --in-sample gives any pipeline a paper's thresholds"
                )
        job = replace(job, protocol=replace(job.protocol, criteria=way.criteria))
        for study in _dorsal_studies(job) if job.protocol.member == _DORSAL_STUDY else [job]:
            for name, source in (pipelines or {name: name for name in way.pipelines}).items():
                choice = PipelineChoice(name=name, source=source, settings=way.settings)
                published.append(replace(study, pipeline=choice, in_sample=True, as_published=True))
    return published


def _way_of(job: Job) -> _Way:
    choice = job.protocol
    is_built_in = isinstance(choice.source, str) and folder_of(choice.source) is None
    if not is_built_in or choice.member not in _WAYS:
        raise InputError(
            f"{choice.name} is not a protocol of the Candy paper or of the dorsal-hand paper; --as-published "
            "is for `verify P1` to `P8`, `pad candy`, `pad dorsal` and `vulnerability dorsal`"
        )
    return _WAYS[choice.member]


def _dorsal_studies(job: Job) -> list[Job]:
    """The paper's two studies: the matcher alone on everyone, and behind the detector on the second half."""
    everyone = replace(job.protocol, source=dorsal.EVERYONE, member=dorsal.EVERYONE)
    studies = [replace(job, protocol=everyone, detector=None)]
    if job.detector:
        if job.detector.source not in ("default", _DORSAL_DETECTOR):
            raise InputError(
                f"--as-published uses the detector {_DORSAL_DETECTOR}, so it cannot take another"
            )
        name = dorsal.SECOND_HALF
        detector = DetectorChoice(_DORSAL_DETECTOR, dorsal.VOTE, _OTSU)
        second_half = replace(job.protocol, name=name, source=name, member=name)
        studies.append(replace(job, protocol=second_half, detector=detector))
    return studies
