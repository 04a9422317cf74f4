"""`--as-published`: turning a job on a paper's protocol into the jobs that the paper ran.

docs/reference/protocols.md lists each place where candy-bio's defaults differ from the papers.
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
class _PublishedMethod:
    """How a paper ran one protocol."""

    pipelines: Sequence[str]
    """The pipelines in the paper's tables. The one that it proposes comes first."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The parameters that differ from candy-bio's defaults."""
    criteria: Sequence[str] = ()
    """How the paper sets thresholds. If this is empty, the protocol's own criteria are the paper's."""
    others: Sequence[str] = ()
    """Pipelines that the paper tried and did not tabulate. They run only if they are named."""


_METHODS = {
    **dict.fromkeys(candy.CHANNELS, _PublishedMethod(["candy"], _OTSU, others=["mc"])),
    "candy": _PublishedMethod(["normals-gmm"]),
    **dict.fromkeys(dorsal.DEVICES, _PublishedMethod([_DORSAL_DETECTOR, "lbp-svm"], _OTSU, [dorsal.VOTE])),
    _DORSAL_STUDY: _PublishedMethod(["sift"], _OTSU),
}


def published_jobs(jobs: Sequence[Job], pipelines: Mapping[str, PipelineLike]) -> list[Job]:
    """Return the jobs that the papers ran on these jobs' protocols.

    `pipelines` are those that the user named. With none, all the pipelines in the paper's tables run.
    """
    published = []
    for job in jobs:
        method = _method_of(job)
        _require_published(pipelines, method, job.protocol.name)
        chosen = pipelines or {name: name for name in method.pipelines}
        job = replace(job, protocol=replace(job.protocol, criteria=method.criteria))
        studies = _dorsal_studies(job) if job.protocol.member == _DORSAL_STUDY else [job]
        for study in studies:
            for name, source in chosen.items():
                choice = PipelineChoice(name=name, source=source, settings=method.settings)
                published.append(replace(study, pipeline=choice, in_sample=True, as_published=True))
    return published


def _require_published(
    pipelines: Mapping[str, PipelineLike], method: _PublishedMethod, protocol: str
) -> None:
    """Refuse a pipeline that the paper did not run on this protocol."""
    allowed = [*method.pipelines, *method.others]
    for name, source in pipelines.items():
        if not isinstance(source, str) or source.lower() not in allowed:
            raise InputError(
                f"--as-published runs {' or '.join(allowed)} on {protocol}, so it cannot take "
                f"the pipeline {name}; --in-sample gives any pipeline a paper's thresholds"
            )


def _method_of(job: Job) -> _PublishedMethod:
    """Return how its paper ran the job's protocol. Refuse a protocol that is neither paper's."""
    choice = job.protocol
    is_built_in = isinstance(choice.source, str) and folder_of(choice.source) is None
    if not is_built_in or choice.member not in _METHODS:
        raise InputError(
            f"{choice.name} is not a protocol of the Candy paper or of the dorsal-hand paper; --as-published "
            "is for `verify P1` to `P8`, `pad candy`, `pad dorsal` and `vulnerability dorsal`"
        )
    return _METHODS[choice.member]


def _dorsal_studies(job: Job) -> list[Job]:
    """Return the dorsal-hand paper's vulnerability studies.

    The first has the matcher alone, on everyone. The second has it behind the detector, on the half of the
    people who did not train the detector. It is left out if the job has no detector.
    """
    everyone = replace(job.protocol, name=dorsal.EVERYONE, source=dorsal.EVERYONE, member=dorsal.EVERYONE)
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
