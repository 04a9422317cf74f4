"""The one score table, and the one way in which columns from anywhere become it.

It is the lowest part of `metrics`, and the only one that knows how very large tables stay out of memory.
"""

from candy_bio.core.labels import ATTACK, BONA_FIDE, MATED, NON_MATED
from candy_bio.metrics.table.roles import ROLES
from candy_bio.metrics.table.score_table import KIND_NAMES, ScoreTable

__all__ = ["ATTACK", "BONA_FIDE", "KIND_NAMES", "MATED", "NON_MATED", "ROLES", "ScoreTable"]
