"""The dorsal-hand paper's protocols. The first half of the people train, and the others are evaluated."""

import pandas as pd

from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.tree import people_of, select
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol
from candy_bio.protocols.unseen import with_only_species

IMAGES_PER_HAND = 3
"""How many images of each class attack detection uses, and how many of a hand's real images enrol."""
DEVICES = {
    "dorsal/artefact1": ("artefact1", "artefact1"),
    "dorsal/artefact2": ("artefact2", "artefact2"),
    "dorsal/artefact1-to-2": ("artefact1", "artefact2"),
    "dorsal/artefact2-to-1": ("artefact2", "artefact1"),
}
"""For each protocol, the attack in train and the attack in eval."""
BOTH = "dorsal/both"
EVERYONE, SECOND_HALF = "dorsal/vulnerability-everyone", "dorsal/vulnerability-second-half"
VOTE = "threshold=0"
"""The paper sets no threshold: it takes the classifiers' own decision."""


def pad(dataset: Dataset, name: str) -> PadProtocol:
    """Return one of the attack detection protocols in `DEVICES`, or `BOTH`."""
    rows = _images(dataset).drop(columns="template_id")
    rows = rows.groupby(["subject_id", "species"]).head(IMAGES_PER_HAND).drop(columns="subject_id")
    first_half, second_half = trials.halves(people_of(rows))
    groups = {"train": trials.among(rows, first_half), "eval": trials.among(rows, second_half)}
    protocol = PadProtocol(name, "dorsal", dataset.origin, groups, pipeline="hog-svm", criteria=(VOTE, "eer"))
    if name != BOTH:
        allowed = {}
        for group, species in zip(("train", "eval"), DEVICES[name], strict=True):
            attacks = select(groups[group], {"species": species}, dataset.origin.description)
            allowed[group] = set(attacks["species"])  # as the data spells it
        protocol = with_only_species(protocol, allowed)
    reasons = [
        ("of another artefact", rows),
        (f"after a hand's first {IMAGES_PER_HAND} of their class", dataset.catalogue),
    ]
    return with_reasons(protocol, reasons, dataset)


def vulnerability(dataset: Dataset, name: str) -> VerificationProtocol:
    """Return a study in which a hand's first three real images are references, and its other images probe.

    By default the first half of the people set the threshold for the second. The paper's two studies each
    have one group, which sets its own threshold.
    """
    rows = _images(dataset)
    first, second = trials.halves(people_of(rows))
    members = {EVERYONE: {"dev": first + second}, SECOND_HALF: {"dev": second}}
    groups = {}
    for group_name, people in members.get(name, {"dev": first, "eval": second}).items():
        group = trials.among(rows, people)
        number_in_class = group.groupby(["subject_id", "species"]).cumcount()
        enrols = (group["species"] == "") & (number_in_class < IMAGES_PER_HAND)
        references, probes = group[enrols].reset_index(drop=True), group[~enrols].reset_index(drop=True)
        probes = probes.assign(pad_source=probes["source"])
        groups[group_name] = Trials(references, probes, trials.attack_pairs(references, probes))
    detector = None if name == EVERYONE else pad(dataset, BOTH)
    protocol = VerificationProtocol(
        name, "dorsal", dataset.origin, groups, pipeline="sift", criteria=("eer",), pad=detector
    )
    reasons = [
        ("attacks on no enrolled hand", pd.concat(protocol.catalogues)),
        ("more images of the people who train the detector", dataset.catalogue),
    ]
    return with_reasons(protocol, reasons, dataset)


def _images(dataset: Dataset) -> pd.DataFrame:
    """Return a template for each image of the dataset, bona fide or not."""
    rows = dataset.catalogue.drop(columns="role", errors="ignore")
    if "shot" in rows and rows["shot"].nunique() == 1:
        rows = rows.drop(columns="shot")
    return trials.as_templates(rows, ("person", "hand"), ("species", "visit", "capture", "shot"))
