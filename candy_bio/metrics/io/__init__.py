"""Score files in and out. docs/reference/scores.md describes what is read.

`reading`, `embeddings` and `matrices` have the functions that users call, and `writing` and `columnar` write.
They stand on three layers:

- `tables` makes one `Table` of any file, through `layouts` and `numbers` for text, or `stored_arrays`.
- `trial_lists`, `lists`, `grids` and `sample_labels` each say what the columns of one kind of table are.
- `advice` words the refusal where the columns could mean several things.

A reader never guesses where a wrong guess would give a number, and it accounts for all that it leaves out.
"""
