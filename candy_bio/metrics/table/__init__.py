"""The score table, which holds the trials of any source, and the operations on its columns.

A *trial* is one row: a comparison of two samples, or one sample that a detector saw. Columns have the names
that Idiap's toolkit Bob gives them. This is the lowest part of `metrics`, and the only one that knows how
very large tables stay out of memory.
"""

from candy_bio.core.labels import ATTACK, BONA_FIDE, MATED, NON_MATED
from candy_bio.metrics.table.roles import ROLES
from candy_bio.metrics.table.score_table import KIND_NAMES, ScoreTable

__all__ = ["ATTACK", "BONA_FIDE", "KIND_NAMES", "MATED", "NON_MATED", "ROLES", "ScoreTable"]
