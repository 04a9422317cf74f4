"""The protocols on the Candy data: the paper's P1 to P8 and attack detection, and a vulnerability study.

A *channel* is one hand seen by one camera at one wavelength. Each of P1 to P8 uses one channel.
"""

import re
from dataclasses import replace
from itertools import product

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.names import natural_order
from candy_bio.database.dataset import Dataset
from candy_bio.database.presentations import capture_columns, failing_row, presentations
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
    name: f"{'LH' if channel['hand'] == 'left' else 'RH'}_{channel['camera']}_{channel['wavelength']}"
    for name, channel in CHANNELS.items()
}
"""The paper's other name for each protocol, such as RH_left_850 for P5."""
PAPER_IMPOSTORS = 3
"""The non-mated trials for each probe."""
_LEFT_HAND = "of the left hand"


def verification(dataset: Dataset, name: str, impostors: trials.Impostors, seed: int) -> VerificationProtocol:
    """Return one of P1 to P8. A hand's first frame enrols, and the frames of its other captures probe."""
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
    """Return the paper's attack detection protocol, whose Test group is "eval" here.

    Train and eval each have half of the people whom attacks copy, and half of the other people.
    """
    where = dataset.origin.description
    hands = select(dataset.catalogue, {"hand": "right"}, where)
    select(hands, {"camera": "left", "role": "photometric"}, where)  # refuses data with no such frames
    rows = trials.in_order(presentations(hands, "left"), ("person", "species", "visit", "capture", "shot"))
    targets = set(rows["person"][rows["species"] != ""])
    if len(targets) < 2:
        hint = "; `candy-bio database simulate` writes some, unless given --part 1"
        raise InputError(
            f"{where}: Train and Test need attacks on at least two people's right hands, "
            f"and there are attacks on {len(targets)}{hint if dataset.origin.simulated else ''}"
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
        "candy",
        "hand",
        dataset.origin,
        groups,
        pipeline="normals-gmm",
        criteria=("eer", "apcer-pooled=1%"),
        levels=levels,
    )
    reasons = [("in no photometric set of the left camera", hands), (_LEFT_HAND, dataset.catalogue)]
    return with_reasons(protocol, reasons, dataset)


def vulnerability(dataset: Dataset, seed: int) -> VerificationProtocol:
    """Return the study in which the attacks probe too. It uses one frame of each capture, in P5's channel.

    Dev has the people who train the detector, and eval has those who test it.
    """
    detection = pad(dataset, seed)
    rows = _vein_frames(dataset, "P5")
    columns = capture_columns(rows)
    groups = {}
    for group, sets in (("dev", detection.groups["train"]), ("eval", detection.groups["eval"])):
        first_frames = trials.among(rows, sets["person"]).drop_duplicates(columns)
        references, probes = _enrol_first_capture(first_frames)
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
    """Return a template for each vein frame in the channel of the protocol `name`.

    A capture that has no frame in that channel gets a row that fails, so that it is counted and not dropped.
    """
    where = f"{dataset.origin.description}, for {name}"
    wanted = CHANNELS[name] | {"role": "vein"}
    of_that_hand = select(dataset.catalogue, {"hand": wanted["hand"]}, where)
    rows = select(of_that_hand, wanted, where)

    columns = capture_columns(rows)
    with_channel = rows.drop_duplicates(columns)
    all_captures = pd.concat([with_channel, of_that_hand]).drop_duplicates(columns)
    without_channel = all_captures.iloc[len(with_channel) :].to_dict("records")
    if without_channel:
        label = f"{wanted['camera']}/{wanted['wavelength']}"
        failing = [failing_row(frame, label) | wanted | {"shot": 1} for frame in without_channel]
        rows = pd.concat([rows, pd.DataFrame(failing)])
    return trials.as_templates(rows, ("person", "hand"), ("species", "visit", "capture", "shot"))


def _enrol_first_capture(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each hand's first bona fide frame as its reference, and its other captures' frames as probes."""
    references = rows[rows["species"] == ""].drop_duplicates("subject_id").reset_index(drop=True)
    columns = capture_columns(rows)
    enrolled = trials.joined(rows, columns).isin(trials.joined(references, columns))
    return references, rows[~enrolled].reset_index(drop=True)
