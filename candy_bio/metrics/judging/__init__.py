"""From score tables to the figures that are reported.

- `evaluation` chooses a threshold and gives every group's figures. `notes` says what a reader must know.
- `figures` is the table of all the figures, and counts the rates at a threshold.
- `failures`, `identification`, `tandem`, `breakdowns` and `discarding` each work out one kind of figure.
- `chosen_figures` reads the name of a figure that a user asks for, and `comparison` tests differences.

A system's threshold has two forms. `Result.threshold` is in the units of the user's scores, which may be
distances. The *cut* applies to `ScoreTable.scores`, where higher is always better.
"""
