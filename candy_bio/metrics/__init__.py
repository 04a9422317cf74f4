"""Error rates, thresholds, intervals, score files and plots.

Conventions
-----------
- A higher score means mated, or bona fide. A score is accepted when it is at or above the threshold.
- A score of NaN is a failure. Failures have rates of their own.
- A function on arrays takes the mated scores first.
- Rates are fractions. A rate with no trials is None, and never 0.

`evaluate` gives every figure for whole score tables. The other functions each give one figure or curve.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
