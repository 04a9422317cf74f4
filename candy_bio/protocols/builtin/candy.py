"""The Candy paper's protocols, and ours for unseen attacks and vulnerability on the same data."""

import re
from dataclasses import replace
from itertools import product

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.names import natural_order
from candy_bio.database.dataset import Dataset
from candy_bio.database.presentations import capture_columns, presentations, stand_in
from candy_bio.database.readers.tree import people_of, select
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol

CHANNELS = {
    f"P{number}": {"hand": hand, "camera": camera, "wavelength": wavelength}
    for number, (hand, camera, wavelength) in enumerate(
        product(("left", "right"), ("left", "right"), (850, 950)), 1
    )
}
LONG_NAMES = {
    name: f"{str(c['hand'])[0].upper()}H_{c['camera']}_{c['wavelength']}" for name, c in CHANNELS.items()
}
PAPER_IMPOSTORS = 3
_LEFT_HAND = "of the left hand"


def verification(dataset: Dataset, name: str, impostors: trials.Impostors, seed: int) -> VerificationProtocol:
    """One of P1-P8. A hand's first frame enrols, and the frames of its other captures probe."""
    rows = _vein_frames(dataset, name)
    groups = {}
    for group, people in trials.dev_and_eval(people_of(rows)).items():
        references, probes = _enrol_first_capture(trials.among(rows, people))
        groups[group] = Trials(references, probes, trials.seeded_pairs(references, probes, impostors, seed))
    protocol = VerificationProtocol(name, "hand", dataset.origin, groups, pipeline="candy")
    listed = pd.concat(protocol.catalogues)["key"]
    spare = rows[~rows["key"].isin(listed)].drop(columns="template_id").reset_index(drop=True)
    reasons = [
        ("later frames of the capture that enrols", spare),
        ("of another hand, camera or light", dataset.catalogue),
    ]
    return with_reasons(replace(protocol, spare=None if spare.empty else spare), reasons, dataset)


def pad(dataset: Dataset, seed: int) -> PadProtocol:
    """Train and Test (as "eval") each have half of the attacks' targets and half of the other people."""
    where = dataset.origin.description
    hands = select(dataset.catalogue, {"hand": "right"}, where)
    select(hands, {"camera": "left", "role": "photometric"}, where)
    rows = trials.in_order(presentations(hands, "left"), ("person", "species", "visit", "capture", "shot"))
    targets = set(rows["person"][rows["species"] != ""])
    if len(targets) < 2:
        hint = "; `candy-bio database simulate` writes some, unless given --part 1" * dataset.origin.simulated
        raise InputError(
            f"{where}: Train and Test need attacks on at least two people's right hands, "
            f"and there are attacks on {len(targets)}{hint}"
        )
    train, test = trials.halves(trials.shuffled(targets, seed))
    test_others, train_others = trials.halves(trials.shuffled(set(rows["person"]) - targets, seed))
    groups = {
        "train": trials.among(rows, train + train_others),
        "eval": trials.among(rows, test + test_others),
    }
    species = sorted(rows["species"].unique(), key=natural_order)
    levels = {name: name[0] for name in species if re.fullmatch(r"[AB]\d+", name)}
    protocol = PadProtocol(
        "candy", "hand", dataset.origin, groups, "normals-gmm", ("eer", "apcer-pooled=1%"), levels
    )
    reasons = [("in no photometric set of the left camera", hands), (_LEFT_HAND, dataset.catalogue)]
    return with_reasons(protocol, reasons, dataset)


def vulnerability(dataset: Dataset, seed: int) -> VerificationProtocol:
    """P5's channel, a frame per capture. Dev and eval have the PAD protocol's Train and Test people."""
    detection = pad(dataset, seed)
    rows = _vein_frames(dataset, "P5")
    columns = capture_columns(rows)
    groups = {}
    for group, sets in (("dev", detection.groups["train"]), ("eval", detection.groups["eval"])):
        references, probes = _enrol_first_capture(trials.among(rows, sets["person"]).drop_duplicates(columns))
        groups[group] = Trials(
            references, trials.with_detector_inputs(probes, sets), trials.attack_pairs(references, probes)
        )
    protocol = VerificationProtocol(
        "candy/vulnerability", "hand", dataset.origin, groups, pipeline="candy", pad=detection
    )
    listed = pd.concat(protocol.catalogues)["key"]
    spare = rows[(rows["species"] == "") & ~rows["key"].isin(listed)].drop(columns="template_id")
    right = dataset.catalogue[dataset.catalogue["hand"] == "right"]
    reasons = [("of another camera, or after a capture's first", right), (_LEFT_HAND, dataset.catalogue)]
    return with_reasons(replace(protocol, spare=None if spare.empty else spare), reasons, dataset)


def _vein_frames(dataset: Dataset, name: str) -> pd.DataFrame:
    where = f"{dataset.origin.description}, for {name}"
    wanted = CHANNELS[name] | {"role": "vein"}
    hands = select(dataset.catalogue, {"hand": wanted["hand"]}, where)
    rows = select(hands, wanted, where)
    columns = capture_columns(rows)
    captures = pd.concat([rows.drop_duplicates(columns), hands]).drop_duplicates(columns)
    lacking = captures.iloc[len(rows.drop_duplicates(columns)) :].to_dict("records")
    if lacking:
        what = f"{wanted['camera']}/{wanted['wavelength']}"
        rows = pd.concat(
            [rows, pd.DataFrame([stand_in(frame, what) | wanted | {"shot": 1} for frame in lacking])]
        )
    return trials.as_templates(rows, ("person", "hand"), ("species", "visit", "capture", "shot"))


def _enrol_first_capture(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    references = rows[rows["species"] == ""].drop_duplicates("subject_id").reset_index(drop=True)
    columns = capture_columns(rows)
    enrolled = trials.joined(rows, columns).isin(trials.joined(references, columns))
    return references, rows[~enrolled].reset_index(drop=True)
