"""Attack detection and vulnerability protocols for any data with a `species` field."""

from collections.abc import Sequence

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import GROUPS
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Data, Dataset, as_dataset
from candy_bio.database.presentations import capture_columns, presentations, with_presentation_ids
from candy_bio.database.readers.tree import with_defaults
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.building import selecting
from candy_bio.protocols.building.enrolment import Enrolment, training_rows, without_marks
from candy_bio.protocols.building.groups import GROUP, Division, own_split_field
from candy_bio.protocols.building.selecting import MAY_ENROL, MAY_PROBE, SUBJECT, Selection, Where
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol

_PHOTOMETRIC_DETECTOR = "normals-gmm"


def make_pad_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    closed_set: bool = False,
    where: Where = None,
    seed: int = 0,
) -> PadProtocol:
    """Make an attack detection protocol for any data with a `species` field.

    Photometric frames, if there are any, are taken a set at a time. The shots of one capture are one
    presentation. If the data has a field `group` or `split`, with words such as train, val and test, that
    field gives the groups.

    Parameters
    ----------
    data, anatomy, name, closed_set, where, seed
        As for `make_verification_protocol`.
    split : three numbers, optional
        The shares of people in train, dev and eval; each group also gets its share of the people whom
        attacks copy. By default thirds, or halves without dev if attacks copy only two people. Without dev,
        cross-validated scores of the training people set the threshold.

    Returns
    -------
    PadProtocol
        Checked for leaks. No person is in two groups, unless it is closed-set.
    """
    dataset = as_dataset(data)
    selection = Selection.of(dataset, where)
    frames = _with_both_classes(selection, closed_set)
    division = Division(split, closed_set, seed, own_split_field(dataset, frames, split, ()))
    target_count = frames["person"][frames["species"] != ""].nunique()
    dev_share = 1 if target_count > 2 else 0  # each group needs a person whom attacks copy
    usual_split = None if closed_set else (1, dev_share, 1)
    frames[GROUP] = division.groups(frames, SUBJECT, usual_split)

    protocol = _detector_protocol(frames, dataset, anatomy, name, closed_set, division.all_notes())
    reasons = [("in no photometric set of the first camera", frames), (selecting.WHERE, dataset.catalogue)]
    return with_reasons(protocol, reasons, dataset)


def make_vulnerability_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    closed_set: bool = False,
    where: Where = None,
    enrol_where: Where = None,
    probe_where: Where = None,
    subject: Sequence[str] | None = None,
    enrol: int | str | None = None,
    impostors: int | str = "all",
    seed: int = 0,
) -> VerificationProtocol:
    """Make a verification protocol in which each attack also probes the finger or hand that it copies.

    Parameters
    ----------
    data, anatomy, name, closed_set, where, enrol_where, probe_where, subject, enrol, impostors, seed
        As for `make_verification_protocol`. The data needs a `species` field.
    split : three numbers, optional
        The shares of people in train, dev and eval. Without train, as by default, the detector learns on dev.
        If dev has no share, a fifth of the training people are held out for it.

    Returns
    -------
    VerificationProtocol
        Its `pad` is the detector's protocol, which trains on nobody in eval unless it is closed-set.

    Examples
    --------
    >>> from candy_bio.database import Dorsal
    >>> probes = make_vulnerability_protocol(Dorsal(subjects=4)).groups["eval"].probes
    >>> probes["species"].value_counts().to_dict()
    {'': 20, 'artefact1': 12, 'artefact2': 12}
    """
    dataset = as_dataset(data)
    selection = Selection.of(dataset, where, enrol_where, probe_where)
    frames = _with_both_classes(selection, closed_set)
    rows = selection.vein_images(attacks=True)
    split_field = own_split_field(dataset, frames, split, selection.side_fields)
    division = Division(split, closed_set, seed, split_field)
    fields = selection.subject_fields(rows, subject, split_field)

    # The matcher and the detector read different frames, and must have each presentation in the same group.
    marked = frames.join(rows[[MAY_ENROL, MAY_PROBE]].reindex(frames.index, fill_value=False))
    usual_split = None if closed_set else (0, 1, 1)
    frames[GROUP] = division.with_dev(marked, fields, division.groups(marked, fields, usual_split))
    if not {"dev", "eval"} <= set(frames[GROUP]):
        raise InputError(
            "a vulnerability study needs an eval group, and train or dev or both; change --split"
        )
    rows = with_presentation_ids(rows.assign(**{GROUP: frames[GROUP]}))
    rows = selecting.numbered(rows, fields)

    # Without a training group, the people who set the matcher's threshold train the detector.
    detector_dev = "dev" if (frames[GROUP] == "train").any() else "train"
    frames[GROUP] = frames[GROUP].replace("dev", detector_dev)
    detector = _detector_protocol(frames, dataset, anatomy, name, closed_set, ())

    bona_fide, attacks = rows[rows["species"] == ""], rows[rows["species"] != ""]
    enrolment = Enrolment(selection, enrol, trials.impostor_count(impostors), unenrolled=0, seed=seed)
    groups = {}
    for group, detector_group in (("dev", detector_dev), ("eval", "eval")):
        licit = enrolment.trials_among(bona_fide[bona_fide[GROUP] == group].reset_index(drop=True))
        has_enrolled_target = attacks["subject_id"].isin(licit.references["subject_id"])
        attack_probes = without_marks(
            attacks[(attacks[GROUP] == group) & attacks[MAY_PROBE] & has_enrolled_target]
        )
        if attack_probes.empty:
            example = licit.references["subject_id"][0]
            raise InputError(
                f"no attack in {group} may probe an enrolled subject, such as {example}; "
                "an attack needs the person, hand and finger that it copies"
            )
        groups[group] = _with_attacks(licit, attack_probes, detector.groups[detector_group], detector)

    protocol = VerificationProtocol(
        name,
        detector.anatomy,
        dataset.origin,
        groups,
        training_rows(bona_fide[bona_fide[GROUP] == "train"]),
        pad=detector,
        notes=enrolment.notes_with(division),
        spare=enrolment.spare_rows(),
        closed_set=closed_set,
    )
    reasons = [
        *enrolment.unused,
        ("attacks on no enrolled subject", attacks[attacks[MAY_PROBE]]),
        ("attacks that may not probe", attacks),
        *selection.reasons(rows, attacks=True),
    ]
    return with_reasons(checked(protocol), reasons, dataset)


def _with_both_classes(selection: Selection, closed_set: bool) -> pd.DataFrame:
    """Return the frames that --where keeps. Refuse them unless there are bona fide ones and attacks."""
    rows, origin = selection.kept(), selection.dataset.origin.description
    if "species" not in rows:
        raise InputError(f"{origin}: no sample is an attack; give the pattern a {{species}} field")
    if (rows["species"] == "").all():
        raise InputError(
            f"{origin}: no sample is an attack; all {len(rows):,} are bona fide. Check that a pattern with "
            "{species} matches the attacks' files, and that --where keeps them"
        )
    if (rows["species"] != "").all():
        raise InputError(
            f"{origin}: which of {first_few(rows['species'].unique())} is bona fide? Say so with --bona-fide"
        )
    if not closed_set and rows["person"][rows["species"] != ""].nunique() < 2:
        raise InputError(f"{origin}: attacks must copy at least two people, one to train on and one to test")
    return rows.copy()


def _detector_protocol(
    frames: pd.DataFrame,
    dataset: Dataset,
    anatomy: str | None,
    name: str,
    closed_set: bool,
    notes: tuple[str, ...],
) -> PadProtocol:
    """Return the attack detection protocol of frames that have their group in the column `GROUP`."""
    is_photometric = "role" in frames and (frames["role"] == "photometric").any()
    if is_photometric:
        frames = with_defaults(frames, camera="", shot=1, wavelength=0)
        first_camera = min(frames["camera"][frames["role"] == "photometric"])
        frames = presentations(frames, first_camera)
    rows = trials.in_order(with_presentation_ids(frames), (*capture_columns(frames), "shot", "key"))
    groups = {
        group: rows[rows[GROUP] == group].drop(columns=GROUP).reset_index(drop=True)
        for group in GROUPS
        if (rows[GROUP] == group).any()
    }
    pipeline = _PHOTOMETRIC_DETECTOR if is_photometric else "texture"
    anatomy = selecting.chosen_anatomy(anatomy, dataset)
    return checked(
        PadProtocol(name, anatomy, dataset.origin, groups, pipeline, notes=notes, closed_set=closed_set)
    )


def _with_attacks(
    licit: Trials, attacks: pd.DataFrame, detector_inputs: pd.DataFrame, detector: PadProtocol
) -> Trials:
    """Return a group's bona fide (`licit`) trials, with each attack added as a probe of its target.

    `detector_inputs` are the group's presentations as the detector reads them.
    """
    probes = pd.concat([licit.probes, attacks], ignore_index=True)
    if licit.pairs is None:
        pairs = trials.attack_pairs(licit.references, probes)
    else:
        pairs = pd.concat([licit.pairs, trials.attack_pairs(licit.references, attacks)], ignore_index=True)
    if detector.pipeline == _PHOTOMETRIC_DETECTOR:
        return Trials(licit.references, trials.with_detector_inputs(probes, detector_inputs), pairs)
    return Trials(licit.references, probes.assign(pad_source=probes["source"]), pairs)
