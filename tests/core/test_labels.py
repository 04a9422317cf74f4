import pytest

from candy_bio.core.errors import InputError
from candy_bio.core.labels import (
    ATTACK,
    BONA_FIDE_WORDS,
    MATED,
    NON_MATED,
    kind_of,
    names_attack,
    require_one_spelling,
    spelling_key,
)


@pytest.mark.parametrize("word", BONA_FIDE_WORDS)
def test_a_bona_fide_word_means_the_same_as_a_label_and_as_a_species(word):
    assert (kind_of(word.upper()), names_attack(word.title())) == (MATED, False)


def test_labels_name_their_classes():
    labels = {"1.0": MATED, "Non-Target": NON_MATED, "-1": NON_MATED, "Spoof": ATTACK, "2": None, "": None}
    assert {label: kind_of(label) for label in labels} == labels


@pytest.mark.parametrize("other", ["007", "7.0", "7,0", "7.000000000000000000e+00", "#7"])
def test_two_spellings_of_a_number_are_refused(other):
    with pytest.raises(InputError, match="is also spelled"):
        require_one_spelling(["7", other], "subject", "here", distinct={"7"})


def test_different_names_are_not_taken_for_spellings():
    names = ["1.1", "1.10", "11", "70", "7", "0", "a"]
    assert len(set(map(spelling_key, names))) == len(names)
