"""The abbreviations and the field's words that reports use, with what each means.

A report explains only those that it shows. The terminal spells out the abbreviations of its tables, and
report.html gives the meanings too.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Term(NamedTuple):
    """A word that a reader may not know."""

    word: str
    in_full: str
    """What an abbreviation stands for. It is empty for a plain word."""
    meaning: str


ABBREVIATIONS = [
    Term(
        "EER",
        "equal error rate",
        "The error rate at the threshold where both kinds of error are equally common in this group. "
        "It does not depend on the run's own threshold, unless it is pooled over folds or repeats.",
    ),
    Term("FMR", "false match rate", "The share of scored non-mated comparisons that were accepted."),
    Term("FNMR", "false non-match rate", "The share of scored mated comparisons that were rejected."),
    Term("HTER", "half total error rate", "The mean of FMR and FNMR."),
    Term("FTE", "failure-to-enrol rate", "The share of references from which no template could be made."),
    Term("FTA", "failure-to-acquire rate", "The share of bona fide probes that gave no template."),
    Term("FAR", "false accept rate", "FMR, but a probe that failed counts as rejected."),
    Term("FRR", "false reject rate", "FNMR, but a probe that failed counts as rejected."),
    Term("TAR", "true accept rate", "The share of mated attempts that were accepted, which is 100% - FRR."),
    Term("GFAR", "generalised false accept rate", "FMR, but any sample that failed counts as rejected."),
    Term("GFRR", "generalised false reject rate", "FNMR, but any sample that failed counts as rejected."),
    Term("GHTER", "generalised half total error rate", "The mean of GFAR and GFRR."),
    Term(
        "IAPAR",
        "impostor attack presentation accept rate",
        "The share of attacks that the matcher accepted as the person whom they copy.",
    ),
    Term("RIAPAR", "relative IAPAR", "IAPAR plus FRR, so that rejecting everyone does not look good."),
    Term("PAD", "presentation attack detection", "Telling a real hand from a copy of one, such as a print."),
    Term(
        "APCER",
        "attack presentation classification error rate",
        "The share of scored attacks that the detector accepted as bona fide.",
    ),
    Term(
        "BPCER",
        "bona fide presentation classification error rate",
        "The share of scored bona fide presentations that the detector rejected as attacks.",
    ),
    Term("ACER", "average classification error rate", "The mean of APCER and BPCER."),
    Term("APNRR", "attack presentation non-response rate", "The share of attacks that got no score."),
    Term(
        "BPNRR",
        "bona fide presentation non-response rate",
        "The share of bona fide presentations that got no score.",
    ),
    Term("GAPCER", "generalised APCER", "APCER, but an attack with no score counts as rejected."),
    Term("GBPCER", "generalised BPCER", "BPCER, but a presentation with no score counts as rejected."),
    Term("GACER", "generalised ACER", "The mean of GAPCER and GBPCER."),
    Term(
        "FNIR",
        "false negative identification rate",
        "The share of searches for an enrolled subject that did not find that subject.",
    ),
    Term(
        "FPIR",
        "false positive identification rate",
        "The share of searches for a subject who is not enrolled that accepted someone.",
    ),
    Term(
        "AUC",
        "area under the receiver operating characteristic curve",
        "It is 1 if the two classes of scores do not overlap, and 0.5 for guessing.",
    ),
    Term(
        "d'",
        "decidability index",
        "The distance between the two classes' mean scores, in standard deviations.",
    ),
    Term(
        "Cllr",
        "log-likelihood-ratio cost",
        "The cost in bits of reading the scores as log-likelihood ratios, where 0 is perfect. "
        "min Cllr is that cost after the best calibration.",
    ),
    Term(
        "DET",
        "detection error trade-off",
        "A plot of one error rate against the other as the threshold moves. Lower left is better.",
    ),
    Term("SD", "standard deviation", "How much a figure varies between the folds or repeats."),
    Term("SVM", "support vector machine", "A classifier that is trained on labelled examples."),
]
WORDS = [
    Term("train", "", "The training group: the people from whom a pipeline learns."),
    Term("dev", "", "The development group: the people on whom the threshold is set."),
    Term("eval", "", "The evaluation group: the people on whom the result is measured."),
    Term("reference", "", "The enrolled sample of a subject. A subject is one finger or one hand."),
    Term("probe", "", "A sample that is presented later, and compared with a reference or classified."),
    Term("mated", "", "A comparison is mated if its probe and its reference are of the same subject."),
    Term(
        "non-mated", "", "A comparison is non-mated if its probe and its reference are of different subjects."
    ),
    Term("bona fide", "", "A presentation is bona fide if it is of a real hand, and not an attack."),
    Term(
        "species", "", "One kind of attack, such as laser prints. The worst is the one most often accepted."
    ),
    Term(
        "pooled", "", "Counted over all species of attack together, or over all folds and repeats together."
    ),
    Term(
        "tandem EER",
        "",
        "The error rate of a matcher and a detector together, at the thresholds where mated, non-mated and "
        "attack trials go wrong equally often.",
    ),
    Term("gallery", "", "The enrolled subjects among whom identification searches."),
    Term(
        "failed", "", "The references and probes that gave no score, such as pictures with no hand in view."
    ),
    Term(
        "95% interval",
        "",
        "The two numbers in square brackets, in percent. The rate for other people like these probably lies "
        "between them. Few people give a wide interval, however many pictures there are.",
    ),
]


def terms_in(texts: Iterable[str], terms: Iterable[Term]) -> list[Term]:
    """Those of the terms that stand as whole words in any of the texts."""
    text = "\n".join(texts)
    return [term for term in terms if re.search(rf"(?<!\w){re.escape(term.word)}(?!\w)", text)]
