"""The one vocabulary of column names: what people call a column, and Bob's name that the table gives it."""

import re
from collections.abc import Sequence

from candy_bio.core.errors import InputError
from candy_bio.core.tables import column_name, excerpt

ROLES = {
    "probe": ("probe_template_id", "probe_key", "test_label", "key"),
    "probe_key": ("probe_key", "test_label", "key", "probe_template_id"),
    "probe_subject": ("probe_subject_id", "claimed_id"),
    "probe_person": ("probe_person", "person", "probe_subject_id", "claimed_id"),
    "probe_failure": ("probe_failure", "failure"),
    "reference": ("bio_ref_template_id", "bio_ref_key", "bio_ref_subject_id"),
    "reference_key": ("bio_ref_key", "bio_ref_template_id", "bio_ref_subject_id"),
    "reference_subject": ("bio_ref_subject_id",),
    "reference_person": ("bio_ref_person", "bio_ref_subject_id"),
    "reference_failure": ("bio_ref_failure",),
    "species": ("probe_attack_type", "attack_type"),
    "level": ("probe_level", "level"),
    "presentation": ("presentation_id", "probe_presentation_id"),
    "simulated": ("simulated",),
    "symmetric": ("symmetric",),
    "closed_set": ("closed_set",),
}
"""The columns that can play each part, the best first."""
NUMBER_COLUMNS = ("score", "distance", "pad_score")
MEANINGS = {
    "reference": "reference",
    "probe": "probe",
    "bio_ref_subject_id": "reference_subject",
    "probe_subject_id": "probe_subject",
    "bio_ref_template_id": "reference_sample",
    "probe_template_id": "probe_sample",
    "bio_ref_person": "reference_person",
    "probe_person": "probe_person",
    "claimed_id": "subject",
    "test_label": "sample",
    "person": "person",
    "label": "label",
    "is_bonafide": "is_bonafide",
    "is_attack": "is_attack",
    "is_impostor": "is_impostor",
    "attack_type": "species",
    **{name: name for name in NUMBER_COLUMNS},
}
"""What `--columns` calls each column. A bare `reference` or `probe` names either subjects or samples."""
FINGER_COLUMNS = ("probe_hand", "bio_ref_hand", "probe_finger", "bio_ref_finger")
KNOWN = frozenset({*MEANINGS, *FINGER_COLUMNS, "probe_is_bonafide"}).union(*ROLES.values())

_PROBE = "probe|query|test|verification|verify"
_REFERENCE = "bioref|reference|ref|gallery|enroll?(ment|ed)?|model"
_SUBJECT = "(subject|subj|identity|class|user|client|speaker)(id|name|label)?"
_SAMPLE = "(sample|image|img|file|filename|path|template|key)(id|name|path|file)?"
_SIDED = {"{}_subject_id": _SUBJECT, "{}_template_id": _SAMPLE, "{}_person": "(person|participant)(id)?"}
_SIDED |= {"{}_hand": "hand", "{}_finger": "finger(id)?"}
_SYNONYMS = {
    "score": "(match(ing)?|comparison|similarity|cosine|liveness|raw|cm)?scores?|(cos(ine)?)?sim(ilarity)?"
    "|cosine|llr|correlation|yscore",
    "distance": "(euclidean|l2|hamming|cosine)?dist(ances?)?|dissimilarity",
    "label": "(cm)?labels?|(is)?(mated|genuine|same|target)|ismatch|y(true)?|(ground)?truth|gt|truelabel"
    "|class|(trial|pair)?type",
    "is_bonafide": "(is)?(bonafide|live)|isreal",
    "is_attack": "(probe)?is(attack|spoof|fake)",
    "is_impostor": "(is)?(impost[oe]r|nonmated|nonmatch|mismatch|different)",
    "attack_type": "(probe)?((attack|pai|spoof)?species|(attack|spoof|pai)(type)?)",
    "claimed_id": "(subject|subj|identity|user|client|speaker)(id)?",
    "test_label": "(sample|image|img|file|filename|path)(id|name|path)?|name",
    "person": "(person|participant)(id)?",
    **{
        name.format(prefix): f"({side}){thing}|{thing}({side}|{suffix})"
        for prefix, side, suffix in (("probe", _PROBE, "2|b"), ("bio_ref", _REFERENCE, "1|a"))
        for name, thing in _SIDED.items()
    },
    "probe": f"({_PROBE})(id|label|name)?|(id|label|name)({_PROBE}|2|b)",
    "reference": f"({_REFERENCE}|template)(id|label|name)?|(id|label|name)({_REFERENCE}|1|a)|targetid",
}
_PATTERN = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _SYNONYMS.items())
_BOBS_COLUMNS = {"claimed_id": "bio_ref_subject_id", "real_id": "probe_subject_id"}
_BOBS_COLUMNS |= {"probe_label": "probe_template_id", "model_label": "bio_ref_template_id"}
_SPELLINGS = {"claimed": "claimed_id", "real": "real_id", "true_id": "real_id"}
_SERVED_BY = {
    "distance": ("score",),
    "attack_type": ROLES["species"],
    "claimed_id": ROLES["probe_subject"],
    "test_label": ROLES["probe"],
    "person": ("probe_person",),
    "probe_template_id": ROLES["probe"],
    "bio_ref_template_id": ("bio_ref_key",),
}
"""Columns that leave a synonym nothing to do."""
_OPTIONAL = ("probe_template_id", "bio_ref_template_id", "test_label", "claimed_id", "person")


class UnclearColumnsError(InputError):
    """A table cannot be read until its columns have other roles. A file's reader adds the ones that work."""


def number_columns(names: Sequence[str]) -> list[str]:
    """The columns that hold scores. Beside a score, a distance is metadata."""
    return [
        name for name in NUMBER_COLUMNS if name in names and not (name == "distance" and "score" in names)
    ]


def role_of(name: str) -> str | None:
    """The table's name for a column that is called `name`; None if it is only metadata."""
    name = column_name(name)
    if name in KNOWN:
        return name
    found = re.fullmatch(_PATTERN, re.sub(r"[\W_]", "", name))
    return found.lastgroup if found else None


def table_names(header: Sequence[str], where: str) -> list[str]:
    """The table's name for each column of a header. A synonym gives way to the column's own name."""
    names = [column_name(cell) for cell in header]
    if {"claimed_id", "real_id"} <= set(spelled := [_SPELLINGS.get(name, name) for name in names]):
        names = [_BOBS_COLUMNS.get(name, name) for name in spelled]
    elif "claimed_id" in names and _claims_a_reference(names):
        names[names.index("claimed_id")] = "bio_ref_subject_id"
    settled = "is_bonafide" in names or {"probe_subject_id", "bio_ref_subject_id"} <= set(names)
    roles = [role_of(name) for name in names]
    for place, role in enumerate(roles):
        if role is None or {role, *_SERVED_BY.get(role, ())} & set(names[:place] + names[place + 1 :]):
            continue
        if settled and role in ("probe", "reference") and set(ROLES[role][:2]) & set(names):
            continue
        alike = ("score", "distance") if role in ("score", "distance") else (role,)
        rivals = [header[other] for other, theirs in enumerate(roles) if theirs in alike]
        if len(rivals) > 1 and names[place] != alike[0] and role not in _OPTIONAL:
            if settled and role not in NUMBER_COLUMNS:
                continue
            raise UnclearColumnsError(
                f"{where}: both {excerpt(rivals[0])} and {excerpt(rivals[1])} could be the "
                f"{MEANINGS.get(role, role)}; rename or skip one"
            )
        names[place] = role
    return names


def _claims_a_reference(names: list[str]) -> bool:
    """In a detector's file, `claimed_id` is instead whose the presentation is."""
    roles = set(map(role_of, names))
    return bool(roles & {"probe", "probe_subject_id"}) and not roles & {"is_bonafide", "bio_ref_subject_id"}


def role_words(columns: str | Sequence[str] | None) -> list[str]:
    """The words of `--columns`, which Python may also give as a list."""
    return [word.strip() for word in (columns.split(",") if isinstance(columns, str) else columns or ())]


def given_names(words: Sequence[str], width: int, where: str) -> list[str]:
    """The table's names for the roles in `--columns`: "" for `-`, and a metadata column's for `+name`."""
    if len(words) != width:
        raise InputError(
            f"{where} has {width} columns but {len(words)} roles were given; write - to skip one"
        )
    names = []
    for word in words:
        name = "" if word == "-" else column_name(word[1:]) if word.startswith("+") else role_of(word)
        if name is None or (name and name in names):
            fault = "is given twice" if name else "is not a role"
            raise InputError(
                f"{excerpt(word)} {fault}; the roles are {', '.join(MEANINGS.values())}, "
                "+NAME for metadata, and - to skip a column"
            )
        names.append(name)
    return names
