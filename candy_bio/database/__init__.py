"""Opening datasets. No pixels are read until they are needed.

A *catalogue* is a pandas table with a row for each frame, and a *sampleset* is the same as a lazy xarray
dataset. `dataset` opens a folder, with `readers` for images and `captures` for a rig's recordings. `public`
describes the known datasets, `samplesets` converts to and from xarray, and `checking` finds a folder's
faults.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
