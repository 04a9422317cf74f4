"""The names of a score table's columns, and the other names that people give them.

A column has three kinds of name. The *table's name* is Bob's, such as `bio_ref_subject_id`. A *role* is the
plainer word that `--columns` and `ScoreTable.role` take, such as `reference_subject`. A *synonym* is any
other heading that means the same, such as `subject1`.
"""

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
"""For each role that the rates need, the columns that can play it, with the best first."""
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
"""All of the table's own names for columns. Any other column is metadata."""

BODY_PART_ENDINGS = "id|index|idx|no|number|name|side|position"
"""What may follow `hand` or `finger` in the name of the column that says which one a sample shows."""
_PROBE = "probe|query|test|verification|verify"
_REFERENCE = "bioref|reference|ref|gallery|enroll?(ment|ed)?|model"
_SUBJECT = "(subject|subj|identity|class|user|client|speaker)(id|name|label)?"
_SAMPLE = "(sample|image|img|file|filename|path|template|key)(id|name|path|file)?"
_SIDED = {
    "{}_subject_id": _SUBJECT,
    "{}_template_id": _SAMPLE,
    "{}_person": "(person|participant)(id)?",
    "{}_hand": f"hand({BODY_PART_ENDINGS})?|side",
    "{}_finger": f"finger({BODY_PART_ENDINGS})?",
}
"""The columns that both sides of a comparison have, without the word for the side."""
_SYNONYMS = {
    "score": "(match(ing)?|comparison|similarity|cosine|liveness|raw|cm)?scores?|(cos(ine)?)?sim(ilarity)?"
    "|cosine|llr|correlation|yscore",
    "distance": "(euclidean|l2|hamming|cosine)?dist(ances?)?|dissimilarity",
    "label": "(cm)?labels?|(is)?(mated|genuine|same|target)|ismatch|y(true)?|(ground)?truth|gt|truelabel"
    "|class|(trial|pair)?(type|kind)",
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
"""For each of the table's names, a pattern of its synonyms, in lower case and without punctuation."""
_PATTERN = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _SYNONYMS.items())
_BOBS_COLUMNS = {
    "claimed_id": "bio_ref_subject_id",
    "real_id": "probe_subject_id",
    "probe_label": "probe_template_id",
    "model_label": "bio_ref_template_id",
}
"""The table's names for the headings of Bob's four and five columns."""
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
"""For some of the table's names, the columns beside which a synonym of that name is only metadata."""
_OPTIONAL = ("probe_template_id", "bio_ref_template_id", "test_label", "claimed_id", "person")
"""The rates do not need these columns, so two synonyms of one are no reason to refuse a file."""


class UnclearColumnsError(InputError):
    """A table cannot be read until its columns have other roles. A file's reader adds the ones that work."""


def number_columns(names: Sequence[str]) -> list[str]:
    """Those of the names whose columns hold scores. Beside a score, a distance is metadata."""
    found = [name for name in NUMBER_COLUMNS if name in names]
    if "score" in found and "distance" in found:
        found.remove("distance")
    return found


def role_of(name: str) -> str | None:
    """The table's name for a column that is called `name`; None if it is only metadata."""
    name = column_name(name)
    if name in KNOWN:
        return name
    found = re.fullmatch(_PATTERN, re.sub(r"[\W_]", "", name))
    return found.lastgroup if found else None


def table_names(header: Sequence[str], where: str) -> list[str]:
    """The table's name for each column of a header. Metadata keeps its own name.

    A column that has the table's own name is preferred to a synonym. Two synonyms of one name are refused.
    """
    names = _with_claimed_ids([column_name(cell) for cell in header])
    classes_are_known = "is_bonafide" in names or {"probe_subject_id", "bio_ref_subject_id"} <= set(names)
    meanings = [role_of(name) for name in names]
    for place, meaning in enumerate(meanings):
        if meaning is None:
            continue
        other_names = set(names[:place] + names[place + 1 :])
        if other_names & {meaning, *_SERVED_BY.get(meaning, ())}:
            continue
        is_bare_side = meaning in ("probe", "reference")
        if classes_are_known and is_bare_side and set(ROLES[meaning][:2]) & set(names):
            continue  # other columns name both the subjects and the samples

        alike = ("score", "distance") if meaning in ("score", "distance") else (meaning,)
        rivals = [cell for cell, other in zip(header, meanings, strict=True) if other in alike]
        if len(rivals) == 1 or names[place] == alike[0] or meaning in _OPTIONAL:
            names[place] = meaning
        elif meaning in NUMBER_COLUMNS or not classes_are_known:
            raise UnclearColumnsError(
                f"{where}: both {excerpt(rivals[0])} and {excerpt(rivals[1])} could be the "
                f"{MEANINGS.get(meaning, meaning)}; rename or skip one"
            )
    return names


def _with_claimed_ids(names: list[str]) -> list[str]:
    """The names, with `claimed_id` as the reference's subject if the file is a matcher's.

    In a detector's file, `claimed_id` instead says whose the sample is, and keeps its name.
    """
    respelled = [_SPELLINGS.get(name, name) for name in names]
    if "claimed_id" in respelled and "real_id" in respelled:
        return [_BOBS_COLUMNS.get(name, name) for name in respelled]

    meanings = set(map(role_of, names))
    if meanings & {"probe", "probe_subject_id"} and not meanings & {"is_bonafide", "bio_ref_subject_id"}:
        return ["bio_ref_subject_id" if name == "claimed_id" else name for name in names]
    return names


def role_words(columns: str | Sequence[str] | None) -> list[str]:
    """The words of `--columns`, which Python may also give as a list."""
    words = columns.split(",") if isinstance(columns, str) else columns or ()
    return [word.strip() for word in words]


def given_names(words: Sequence[str], width: int, where: str) -> list[str]:
    """The table's names for the roles in `--columns`: "" for `-`, and a metadata column's for `+name`."""
    if len(words) != width:
        raise InputError(
            f"{where} has {width} columns but {len(words)} roles were given; write - to skip one"
        )
    names = []
    for word in words:
        name = _given_name(word)
        if name is None or (name and name in names):
            fault = "is given twice" if name else "is not a role"
            raise InputError(
                f"{excerpt(word)} {fault}; the roles are {', '.join(MEANINGS.values())}, "
                "+NAME for metadata, and - to skip a column"
            )
        names.append(name)
    return names


def _given_name(word: str) -> str | None:
    """The table's name for one word of `--columns`; None if the word is not a role."""
    if word == "-":
        return ""
    return column_name(word[1:]) if word.startswith("+") else role_of(word)
