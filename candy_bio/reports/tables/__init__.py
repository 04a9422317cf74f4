"""The tables of a report. Each function here turns lines or entries into a `Table` of text.

`overview` is the table that a command prints first, and `methods` is the one for a paper. `verification`,
`pad`, `people` and `published` hold the details. `cells` and `grids` are the layout that they share.
"""
