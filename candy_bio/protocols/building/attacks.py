"""Attack detection and vulnerability protocols for any data with a `species` field."""

from collections.abc import Sequence

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.database.presentations import capture_columns, presentations, with_presentation_ids
from candy_bio.database.readers.tree import select, with_defaults
from candy_bio.protocols import trials
from candy_bio.protocols.building import selecting, verification
from candy_bio.protocols.building.people import checked_split, share_out
from candy_bio.protocols.building.selecting import MAY_ENROL, MAY_PROBE, Where
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol

_PHOTOMETRIC_DETECTOR = "normals-gmm"


def make_pad_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    where: Where = None,
    seed: int = 0,
) -> PadProtocol:
    """Make an attack detection protocol for any data with a `species` field.

    Photometric frames, if there are any, are taken a set at a time. The shots of one capture are one
    presentation.

    Parameters
    ----------
    data, anatomy, name, where, seed
        As for `make_verification_protocol`.
    split : three numbers, optional
        The shares of people in train, dev and eval; those whom attacks copy are shared out apart from the
        others. By default thirds, or halves without dev if attacks copy only two people.

    Returns
    -------
    PadProtocol
        Checked for leaks. No person is in two groups.
    """
    dataset = as_dataset(data)
    origin = dataset.origin.description
    rows = select(dataset.catalogue, selecting.conditions_of(where, dataset), origin)
    if "species" not in rows or (rows["species"] == "").all():
        raise InputError(f"{origin}: no sample is an attack; give the pattern a {{species}} field")
    if (rows["species"] != "").all():
        raise InputError(
            f"{origin}: which of {first_few(rows['species'].unique())} is bona fide? Say so with --bona-fide"
        )
    if photometric := "role" in rows and (rows["role"] == "photometric").any():
        rows = with_defaults(rows, camera="", shot=1, wavelength=0)
        rows = presentations(rows, min(rows["camera"][rows["role"] == "photometric"]))
    rows = with_presentation_ids(rows)
    targets = set(rows["person"][rows["species"] != ""])
    if len(targets) < 2:
        raise InputError(f"{origin}: attacks must copy at least two people, one to train on and one to judge")
    strata = [trials.shuffled(targets, seed), trials.shuffled(set(rows["person"]) - targets, seed)]
    members = share_out(strata, split or (1, len(targets) > 2, 1))
    rows = trials.in_order(rows, (*capture_columns(rows), "shot", "key"))
    groups = {group: trials.among(rows, people) for group, people in members.items()}
    pipeline = _PHOTOMETRIC_DETECTOR if photometric else "texture"
    return checked(
        PadProtocol(name, selecting.chosen_anatomy(anatomy, dataset), dataset.origin, groups, pipeline)
    )


def make_vulnerability_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    where: Where = None,
    enrol_where: Where = None,
    probe_where: Where = None,
    subject: Sequence[str] | None = None,
    enrol: int = 1,
    impostors: int | str = "all",
    seed: int = 0,
) -> VerificationProtocol:
    """Make a verification protocol in which each attack also probes the finger or hand that it copies.

    Parameters
    ----------
    data, anatomy, name, where, enrol_where, probe_where, subject, enrol, impostors, seed
        As for `make_verification_protocol`. The data needs a `species` field.
    split : three numbers, optional
        The shares of people in train, dev and eval. Without train, as by default, the detector learns on dev.

    Returns
    -------
    VerificationProtocol
        Its `pad` is the detector's protocol, which trains on nobody in eval.

    Examples
    --------
    >>> from candy_bio.database import Dorsal
    >>> probes = make_vulnerability_protocol(Dorsal(subjects=4)).groups["eval"].probes
    >>> probes["species"].value_counts().to_dict()
    {'': 20, 'artefact1': 12, 'artefact2': 12}
    """
    dataset = as_dataset(data)
    train, dev, judged = checked_split(split or (0, 1, 1))
    if not (dev and judged):
        raise InputError("--split must give people to both dev and eval in a vulnerability study")
    shares = (train, dev, judged) if train else (dev, 0, judged)
    detector = make_pad_protocol(dataset, anatomy=anatomy, name=name, split=shares, where=where, seed=seed)
    kept, enrolling, probing = (
        selecting.conditions_of(one, dataset) for one in (where, enrol_where, probe_where)
    )
    rows = selecting.vein_images(dataset, kept, enrolling, probing, attacks=True)
    fields = verification.condition_fields(kept, enrolling, probing)
    rows = selecting.numbered(with_presentation_ids(rows), subject, fields, dataset.origin.description)
    bona_fide = rows[rows["species"] == ""]
    attacks = rows[(rows["species"] != "") & rows[MAY_PROBE]].drop(columns=[MAY_ENROL, MAY_PROBE])
    groups, notes = {}, []
    for group, seen in (
        ("dev", detector.groups["dev" if train else "train"]),
        ("eval", detector.groups["eval"]),
    ):
        own = trials.among(bona_fide, seen["person"])
        references, probes = verification.references_and_probes(own, enrol, enrolling, probing)
        pairs = trials.seeded_pairs(references, probes, trials.impostor_count(impostors), seed)
        copies = trials.among(attacks, seen["person"])
        aimed = copies[copies["subject_id"].isin(references["subject_id"])]
        if aimed.empty:
            raise InputError(
                f"no attack in {group} may probe an enrolled subject, such as {references['subject_id'][0]}; "
                "an attack needs the person, hand and finger that it copies"
            )
        if len(aimed) < len(copies):
            notes.append(
                f"{len(copies) - len(aimed):,} attacks in {group} copy no enrolled subject, and do not probe."
            )
        groups[group] = _with_attacks(Trials(references, probes, pairs), aimed, seen, detector)
    taught = verification.training_rows(bona_fide, detector.groups["train"]["person"]) if train else None
    return checked(
        VerificationProtocol(
            name, detector.anatomy, dataset.origin, groups, taught, pad=detector, notes=tuple(notes)
        )
    )


def _with_attacks(licit: Trials, attacks: pd.DataFrame, seen: pd.DataFrame, detector: PadProtocol) -> Trials:
    """`seen` holds the group's presentations as the detector reads them."""
    probes = pd.concat([licit.probes, attacks], ignore_index=True)
    if licit.pairs is None:
        pairs = trials.attack_pairs(licit.references, probes)
    else:
        pairs = pd.concat([licit.pairs, trials.attack_pairs(licit.references, attacks)], ignore_index=True)
    if detector.pipeline == _PHOTOMETRIC_DETECTOR:
        return Trials(licit.references, trials.with_detector_inputs(probes, seen), pairs)
    return Trials(licit.references, probes.assign(pad_source=probes["source"]), pairs)
