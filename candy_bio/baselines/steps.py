"""The three kinds of step in a pipeline: `RegionStep`, `Step` and `Matcher`.

A step takes a sequence of samples and returns one of the same length. What it returns for a sample is an
array, a `Region`, or a tuple or dict of those, so that it can be stored without pickling. It raises
`AcquisitionError` for a sample that it cannot use. Given a sampleset, it returns what `candy_bio.transform`
does.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

import candy_bio
from candy_bio.core.errors import InputError
from candy_bio.core.samples import Prepared, Region
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks


class Stateless(BaseEstimator):
    """An estimator that learns nothing, and tells scikit-learn so.

    It is given a list of samples, where scikit-learn would give it one array.
    """

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Do nothing, since there is nothing to learn."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class RunsNetworks:
    """A step that runs some of the networks that ship with candy-bio. A kept model holds copies of them."""

    networks: Networks = SHIPPED_NETWORKS
    """The files to run. A loaded model puts its own here, if the shipped ones have changed since."""

    def networks_used(self) -> tuple[str, ...]:
        """The names of the `networks` that the step runs with its present parameters."""
        raise NotImplementedError


class Step(TransformerMixin, Stateless):
    """A transformer that treats each sample on its own. Subclasses write `apply`.

    Attributes
    ----------
    cache_version : optional
        Set it to let later runs reuse the step's results, and change it whenever the step's code, or
        anything that it reads, changes. Any step or matcher of one's own may have it.
    own_brightness : bool, optional
        Set it on a detector's first step, which then gets each picture as a share of its type's full scale,
        such as 255. By default, specks are filled in and the brightest pixel of each picture is 1.
    ragged : bool, optional
        Set it if the results differ in shape from sample to sample, as lists of keypoints do.

    Examples
    --------
    >>> import numpy as np
    >>> class Negative(Step):
    ...     def apply(self, sample):
    ...         return 1 - sample
    >>> Negative().transform([np.array([0.25, 1.0])])
    [array([0.75, 0.  ])]
    """

    def apply(self, sample: Any) -> Any:
        """The result for one sample: an array, or a tuple or dict of arrays. May raise `AcquisitionError`."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """A list with the result for each of a sequence of samples, or for a sampleset a lazy sampleset."""
        if is_sampleset(X):
            return candy_bio.transform(self, X)
        return [self.apply(sample) for sample in each_sample(X)]


class RegionStep(TransformerMixin, Stateless):
    """The first step of a verification pipeline: from a picture to a `Region` for each of `parts`.

    Subclasses write `find`.

    Attributes
    ----------
    parts : tuple of str
        Names of the regions in one picture. A part is compared with the part of the same name, and the
        scores of the parts are fused.
    """

    parts: ClassVar[tuple[str, ...]] = ("",)

    def find(self, image: NDArray[np.float32]) -> Sequence[Region]:
        """A region for each part of an (H, W) picture whose white is 1. May raise `AcquisitionError`."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """A list of every picture's regions, one after the other, or for a sampleset a lazy sampleset."""
        if is_sampleset(X):
            return candy_bio.transform(self, X)
        return [region for image in each_sample(X) for region in self.find(_as_picture(image))]


class PreparedParts(RegionStep):
    """Takes the place of the steps that some samples have been through already, and passes on their values.

    `names` are the parts of each sample, and `trained_on` the people on whom those steps were trained.
    """

    def __init__(self, names: tuple[str, ...] = ("",), trained_on: tuple[str, ...] = ()) -> None:
        self.names = names
        self.trained_on = trained_on

    @property
    def parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.names)

    def transform(self, X: Iterable[Any]) -> list[Any]:
        samples = list(X)
        if not all(isinstance(one, Prepared) and len(one.values) == len(self.parts) for one in samples):
            raise InputError(
                "this pipeline was run on ready-made regions or templates, and takes only more of those; "
                "make them with candy_bio.transform, or run the whole pipeline on the pictures"
            )
        return [value for sample in samples for value in sample.values]


class Matcher(Stateless):
    """The last step of a verification pipeline. Subclasses write `compare`.

    Attributes
    ----------
    symmetric : bool
        Set it if swapping a reference and a probe never changes their score. Such a pair is scored once.
    fast : bool
        Set it if a pair takes microseconds. `compare` then gets large blocks of templates, even if the
        protocol needs only some of their pairs.

    Examples
    --------
    >>> import numpy as np
    >>> class Nearest(Matcher):
    ...     def compare(self, references, probes):
    ...         return -abs(np.subtract.outer(references, probes))
    >>> Nearest().compare([1], [2, 4])
    array([[-1, -3]])
    """

    symmetric: ClassVar[bool] = False
    fast: ClassVar[bool] = False

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.floating]:
        """Scores (references, probes), higher for mated. No score depends on the other templates given."""
        raise NotImplementedError

    def stack(self, references: Sequence[Any]) -> Any:
        """A gallery's references in the form that `compare` searches fastest. It must have their length."""
        return references

    def transform(self, X: Any) -> Any:
        """The templates as they are, so that a whole pipeline's `transform` gives what `compare` takes."""
        return X if is_sampleset(X) else list(X)


def wants_own_brightness(step: Any) -> bool:
    """Whether a pipeline's first step is to get pictures at their stored brightness, and not normalised."""
    return bool(getattr(step, "own_brightness", False))


def parts_of(steps: Iterable[Any]) -> tuple[str, ...]:
    """The names of the parts into which these steps divide a picture: `("",)` if it stays whole."""
    named = (step.parts for step in steps if isinstance(step, RegionStep))
    return max(named, key=len, default=RegionStep.parts)


def is_sampleset(X: Any) -> bool:
    """Whether X is a sampleset, and not a list of samples or one picture of a sampleset.

    The check does not import xarray, which is slow to load.
    """
    return "person" in getattr(X, "coords", ()) and X.dims != ("y", "x")


def each_sample(X: Any) -> Iterable[Any]:
    """The samples of a sequence, or a sampleset's values, read one at a time."""
    if not is_sampleset(X):
        return [X] if getattr(X, "dims", None) == ("y", "x") else X
    from candy_bio.database.samplesets.reading import each_value

    return each_value(X)


def _as_picture(sample: Any) -> NDArray[np.float32]:
    """A region step's input: the sample as a normalised grey picture."""
    if isinstance(sample, Prepared):
        raise InputError("a region step takes pictures, and was given ready-made regions or templates")
    return normalise(sample)
