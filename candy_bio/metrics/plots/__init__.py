"""Plots of scores, each as wide as a journal's column.

Every plot takes its scores as a `Series`, a list of them, or a mapping from labels to scores. It draws on
`ax` or on a new figure, and returns the axes. The data of its lines are fractions, and only the tick labels
are percent.
"""
