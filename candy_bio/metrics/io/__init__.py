"""Reading and writing score files. docs/reference/scores.md describes what is read.

Users call the functions in `reading`, `attacks`, `embeddings`, `matrices` and `writing`. Reading has three
steps:

1. `tables` opens any file as a `Table`. For text it uses `layouts` and `numbers`, and for binary files
   `stored_arrays`.
2. One module for each kind of table decides what its columns are: `trial_lists`, `lists`, `grids`,
   `features` and `sample_labels`.
3. If the columns could mean several things, `advice` words a refusal that offers each meaning.

A reader never guesses where a wrong guess would give a number, and it accounts for all that it leaves out.
Throughout the package, a *place* is a column's position in a row, counted from 0.
"""
