"""The dorsal-hand paper's protocols. The first half of the people train, and the second half are judged."""

import pandas as pd

from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.tree import people_of, select
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol

IMAGES_PER_HAND = 3
"""Of each class for attack detection, and for enrolment."""
DEVICES = {
    "dorsal/artefact1": ("artefact1", "artefact1"),
    "dorsal/artefact2": ("artefact2", "artefact2"),
    "dorsal/artefact1-to-2": ("artefact1", "artefact2"),
    "dorsal/artefact2-to-1": ("artefact2", "artefact1"),
}
"""The attack that trains, and the one that is judged."""
BOTH = "dorsal/both"
EVERYONE, SECOND_HALF = "dorsal/vulnerability-everyone", "dorsal/vulnerability-second-half"
VOTE = "threshold=0"
"""The paper sets no threshold: it takes the classifiers' own decision."""


def pad(dataset: Dataset, name: str) -> PadProtocol:
    rows = _images(dataset).drop(columns="template_id")
    rows = rows.groupby(["subject_id", "species"]).head(IMAGES_PER_HAND).drop(columns="subject_id")
    groups = {}
    for place, people in enumerate(trials.halves(people_of(rows))):
        group = trials.among(rows, people)
        if name != BOTH:
            attacks = select(group, {"species": DEVICES[name][place]}, dataset.origin.description)
            group = group[(group["species"] == "") | group.index.isin(attacks.index)]
        groups[("train", "eval")[place]] = group.reset_index(drop=True)
    protocol = PadProtocol(name, "dorsal", dataset.origin, groups, "hog-svm", (VOTE, "eer"))
    reasons = [
        ("of another artefact", rows),
        (f"after a hand's first {IMAGES_PER_HAND} of their class", dataset.catalogue),
    ]
    return with_reasons(protocol, reasons, dataset)


def vulnerability(dataset: Dataset, name: str) -> VerificationProtocol:
    """Each of a hand's first three real images is a reference. Its other images and its artefacts probe.

    By default the first half of the people set the threshold for the second. The paper's two studies each
    have one group, which sets its own threshold.
    """
    rows = _images(dataset)
    first, second = trials.halves(people_of(rows))
    members = {EVERYONE: {"dev": first + second}, SECOND_HALF: {"dev": second}}
    groups = {}
    for group_name, people in members.get(name, {"dev": first, "eval": second}).items():
        group = trials.among(rows, people)
        enrols = (group["species"] == "") & (
            group.groupby(["subject_id", "species"]).cumcount() < IMAGES_PER_HAND
        )
        references, probes = group[enrols].reset_index(drop=True), group[~enrols].reset_index(drop=True)
        probes = probes.assign(pad_source=probes["source"])
        groups[group_name] = Trials(references, probes, trials.attack_pairs(references, probes))
    detector = None if name == EVERYONE else pad(dataset, BOTH)
    protocol = VerificationProtocol(name, "dorsal", dataset.origin, groups, None, "sift", ("eer",), detector)
    reasons = [
        ("attacks on no enrolled hand", pd.concat(protocol.catalogues)),
        ("more images of the people who train the detector", dataset.catalogue),
    ]
    return with_reasons(protocol, reasons, dataset)


def _images(dataset: Dataset) -> pd.DataFrame:
    rows = dataset.catalogue.drop(columns="role", errors="ignore")
    if "shot" in rows and rows["shot"].nunique() == 1:
        rows = rows.drop(columns="shot")
    return trials.as_templates(rows, ("person", "hand"), ("species", "visit", "capture", "shot"))
