"""What to tell a user whose columns' roles are unclear.

Nothing here decides how a file is read. Each possible reading is tried on the file, and those that work are
offered as options, each with what must be true for it to be right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED, is_class_word, names_attack, says_bona_fide_or_attack, truth_of
from candy_bio.metrics.io.trial_lists import TrialFile, read_trials
from candy_bio.metrics.io.unnamed_columns import Contents, Roles
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import same_names
from candy_bio.metrics.table.roles import KNOWN, MEANINGS, UnclearColumnsError, role_of, table_names

FROM_PYTHON = (
    "For any other layout, load each class's scores in Python, and write a file that is read:\n"
    "  from candy_bio import metrics\n"
    '  metrics.write_scores(metrics.ScoreTable.from_arrays(mated, non_mated, attacks=[]), "new.csv")'
)
_MOST_TRIED = 40
_CLASS_ROLES = ("label", "is_impostor", "reference", "probe", "reference_subject", "probe_subject")


class Possibility(NamedTuple):
    """One way to read a file."""

    roles: Roles
    conditions: list[str]
    """What must be true of the columns for these roles to be right."""


def with_advice(fault: UnclearColumnsError, files: list[TrialFile], pad: bool, distance: bool) -> str:
    """The fault's message, followed by the options that would work. `files` are the scores and any key."""
    lines = [f"{fault}."]
    lines += [f"{file.table.name} starts {file.table.shown()}." for file in files]
    offers, refusals = _try_readings(files, pad, distance)
    if offers:
        lines += ["Add the options that fit:", *offers]
    else:
        lines.append(
            "No --columns was found to work. If the labels are in another file, give it with --key. "
            "If it has a row for each sample, give it as --matrix or --embeddings."
        )
        if refusals and refusals[0] != str(fault):
            lines.append(f"With the likeliest roles: {refusals[0]}.")
    return "\n".join([*lines, FROM_PYTHON])


def roles_option(name: str, words: list[str]) -> str:
    """The option as it is typed. A value that starts with a dash needs an equals sign."""
    return f"{name}{'=' if words[0] == '-' else ' '}{','.join(words)}"


def _try_readings(files: list[TrialFile], pad: bool, distance: bool) -> tuple[list[str], list[str]]:
    """An offer for each different reading that works, and the errors of those that do not."""
    known = [_known_roles(file) for file in files]
    choices = [_possibilities(file, roles, pad) for file, roles in zip(files, known, strict=True)]
    offers: dict[tuple[int, bytes], str] = {}
    refusals = []
    settled_scores = set()
    for choice in islice(product(*choices), _MOST_TRIED):
        roles = choice[0].roles
        score = next(place for place, role in roles.items() if role in ("score", "distance"))
        if score in settled_scores or _ignores_names(files, choice):
            continue
        trying = [replace(file, given=file.words(one.roles)) for file, one in zip(files, choice, strict=True)]
        key = trying[1] if len(trying) > 1 else None
        try:
            table = read_trials(trying[0], key, pad=pad, distance=distance, keep=())
        except InputError as error:
            refusals.append(str(error))
            continue
        mated = table.kinds[table.scored] == MATED
        if mated.any() and not mated.all():
            offers.setdefault((score, table.kinds.tobytes()), _offer(files, choice, score, table))
            if key is None and roles == known[0] | {score: roles[score]}:
                settled_scores.add(score)  # the header gives the classes, so nothing else need be tried
    return list(offers.values()), refusals


def _ignores_names(files: list[TrialFile], choice: Sequence[Possibility]) -> bool:
    """Whether these roles would pair scores and labels by their order, although both files may name them."""
    both_may = len(files) > 1 and all(file.may_name_trials() for file in files)
    probe_roles = {"probe", "probe_sample", "probe_subject", "sample"}
    return both_may and not all(probe_roles & set(one.roles.values()) for one in choice)


def _offer(files: list[TrialFile], choice: Sequence[Possibility], score: int, table: ScoreTable) -> str:
    """The line for one reading. If its mated scores are the lower ones, it calls them distances."""
    roles = choice[0].roles
    conditions = [condition for one in choice for condition in one.conditions]
    mated = table.kinds == MATED
    scores = table.scores.clip(-1e100, 1e100)
    if not table.distance and np.nanmean(scores[mated]) < np.nanmean(scores[~mated]):
        roles = roles | {score: "distance"}
        conditions.append(f"a lower score means {'bona fide' if table.task == 'pad' else 'mated'}")
    options = roles_option("--columns", files[0].words(roles))
    if len(files) > 1:
        options += " " + roles_option("--key-columns", files[1].words(choice[1].roles))
    return f"  if {' and '.join(conditions) or 'these are the roles'}: {options}"


def _known_roles(file: TrialFile) -> Roles:
    """The roles that are not in doubt: those that the user gave, or that just one column's name gives."""
    header = file.table.header or []
    names: Sequence[str | None]
    try:
        names = table_names(header, "") if file.scored and not file.given else file.names()
    except UnclearColumnsError:
        roles = list(map(role_of, header))
        alike = ["score" if role == "distance" else role for role in roles]
        names = [role if alike.count(one) == 1 else None for role, one in zip(roles, alike, strict=True)]
    return {place: MEANINGS.get(name, name) for place, name in enumerate(names) if name and name in KNOWN}


def _possibilities(file: TrialFile, known: Roles, pad: bool) -> list[Possibility]:
    """Every choice of a score and of what gives the classes, the likeliest first. Some may not work."""
    contents = file.contents
    titles = [file.table.title(place) for place in range(file.table.width)]
    found = []
    for score in _score_choices(contents, known, titles)[:_MOST_TRIED]:
        for classes in _class_choices(contents, known | score.roles, titles):
            choice = Possibility(classes.roles, score.conditions + classes.conditions)
            found += _both_ways(contents, choice) if pad else [choice]
    return found


def _score_choices(contents: Contents, known: Roles, titles: Sequence[str]) -> list[Possibility]:
    """A possibility for each column that could be the score, unless the score is known."""
    if not contents.scored or {"score", "distance"} & set(known.values()):
        return [Possibility({}, [])]
    places = [place for place in contents.scores if place not in known]
    return [Possibility({place: "score"}, [f"{titles[place]} is the score"]) for place in places]


def _class_choices(contents: Contents, known: Roles, titles: Sequence[str]) -> Iterator[Possibility]:
    """The roles as they are `known`, and then with each column of labels and each two of subjects."""
    if not contents.labelled:
        yield from (Possibility(contents.with_names(known), []), Possibility(known, []))
        return
    yield Possibility(known, [])
    others = {place: role for place, role in known.items() if role not in _CLASS_ROLES}
    for place in contents.labels:
        if place not in others:
            roles = others | {place: "label"}
            conditions = [f"{titles[place]} is the label"]
            yield Possibility(contents.with_names(roles), conditions)
            yield Possibility(roles, conditions)

    def subjects(roles: Roles, first: int, second: int) -> Possibility:
        return Possibility(roles, [f"a row is mated where {titles[first]} equals {titles[second]}"])

    if (bobs := contents.bobs_roles()) and others.items() <= bobs.items():
        yield subjects(bobs, contents.places[0], contents.places[-3])
    free = [place for place in contents.text if place not in others and place not in contents.labels]
    for first, second in combinations(free[:8], 2):
        same = same_names(contents.text[first], contents.text[second])
        if same.any() and not same.all():
            yield subjects(others | {first: "reference", second: "probe"}, first, second)


def _both_ways(contents: Contents, choice: Possibility) -> list[Possibility]:
    """A detector's reading, for each meaning that its labels may have if they do not name the attack."""
    places = {role: place for place, role in choice.roles.items() if place in contents.text}
    labels = contents.text[places["label"]] if "label" in places else None
    if labels is None or any(map(says_bona_fide_or_attack, labels.names)):
        return [choice]
    meanings = {"is_attack": "an attack", "is_bonafide": "bona fide"}
    if "species" in places:  # it shows which label is the attack
        agreement = np.mean(contents.text[places["species"]].where(names_attack) == labels.where(truth_of))
        del meanings["is_bonafide" if agreement > 0.5 else "is_attack"]
    positive = next((name for name in labels.names if truth_of(name) and is_class_word(name)), "1")
    ways = []
    for role, meaning in meanings.items():
        conditions = [*choice.conditions, f"a label of {positive} means {meaning}"]
        ways.append(Possibility(choice.roles | {places["label"]: role}, conditions))
    return ways
