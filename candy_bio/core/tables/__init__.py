"""Tables of text: reading them as people and spreadsheets save them, and in `formats`, printing them.

A file has commas, semicolons, tabs, bars or spaces between its cells, or is a sheet of a workbook.
Title lines, blank rows, repeated headers and the spaces around a cell are dropped. Every cell stays text, so
`NA` and `007` are what they say. Nothing here gives pyarrow a Python value, since that imports pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
