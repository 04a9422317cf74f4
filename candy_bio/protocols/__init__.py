"""Protocols say which samples enrol, which probe and which train. They hold metadata, and never pixels.

`model` has the types, and `leaks` checks them. A protocol comes from one of three places: `building` makes
one for any data, `builtin` has those of the papers and the public datasets, and `folders` reads and writes
them as lists. `named` finds the one that a user means.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
