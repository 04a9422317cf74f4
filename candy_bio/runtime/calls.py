"""Calling a step, which may be anyone's, and holding it to its contract."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from candy_bio.baselines.steps import RegionStep, Stateless
from candy_bio.baselines.user_code import is_exit_on_signal, own_traceback
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import LitFrames, Region, mask_of, with_mask_of

Outcome = list[Any] | str
"""A sample's values, one for each part of it, or the reason why it failed."""
Batch = Sequence[tuple[str, Any]]
"""Samples, each as its key and its values."""

_LIT_FRAMES_HINT = ", given a list of LitFrames; np.asarray(X) is (samples, lights, rows, columns)"


@contextmanager
def naming_faults(step: str, subject: str, *, may_reject: bool = False) -> Iterator[None]:
    """Turn a fault in a step into an error that names the step and what it was given."""
    try:
        yield
    except InputError as error:
        raise InputError(f'step "{step}": {error}') from error
    except (Exception, SystemExit) as error:
        if (may_reject and isinstance(error, AcquisitionError)) or is_exit_on_signal(error):
            raise
        raise StepError(f'step "{step}" failed on {subject}\n{own_traceback(error)}') from error


def as_input(step: Any, values: Sequence[Any]) -> Any:
    """The values in the form that the step takes.

    candy-bio's step classes take a list. Any other step gets what scikit-learn would give it, which is one
    array if the values have one shape.
    """
    if isinstance(step, Stateless):
        return list(values)
    shapes = {value.shape if isinstance(value, np.ndarray) else None for value in values}
    if len(shapes) != 1 or None in shapes:
        return list(values)
    if isinstance(values[0], Region):
        return Region(np.stack([np.asarray(value) for value in values]), np.stack(list(map(mask_of, values))))
    return np.stack(values)


def apply(name: str, step: Any, batch: Batch) -> list[Outcome]:
    """What the step makes of each sample. One that it rejects does not take its neighbours with it."""
    if not batch:
        return []
    values = [value for _, parts in batch for value in parts]
    try:
        outputs = transform(name, step, values, described(batch))
    except AcquisitionError as error:
        if len(batch) == 1:
            return [reason(error)]
        # The error does not say which sample was rejected, so each is tried alone.
        return [apply(name, step, [sample])[0] for sample in batch]
    parts = len(outputs) // len(batch)
    return [outputs[start : start + parts] for start in range(0, len(outputs), parts)]


def described(batch: Batch) -> str:
    """A batch as messages name it, such as "sample 001/left and 7 more"."""
    first_key, _ = batch[0]
    return f"sample {first_key}" if len(batch) == 1 else f"sample {first_key} and {len(batch) - 1} more"


def reason(error: AcquisitionError) -> str:
    """Why a step rejected a sample. It is never empty, since an empty failure means success."""
    return str(error) or "rejected with no reason given"


def transform(name: str, step: Any, values: Sequence[Any], subject: str) -> list[Any]:
    """The step's outputs: one for each value, or for a region step one for each part of each."""
    hint = _LIT_FRAMES_HINT if isinstance(values[0], LitFrames) else ""
    with naming_faults(name, subject + hint, may_reject=True):
        result = _as_array(step.transform(as_input(step, values)))
        result = list(result) if isinstance(result, Iterator) else result
    expected = len(values) * (len(step.parts) if isinstance(step, RegionStep) else 1)
    is_sequence = isinstance(result, list | tuple) or np.ndim(result) > 0
    if not is_sequence or len(result) != expected:
        got = f"shape {tuple(result.shape)}" if hasattr(result, "shape") else f"a {type(result).__name__}"
        count = f" of {len(result)}" if isinstance(result, list | tuple) else ""
        raise StepError(
            f'step "{name}" returned {got}{count} for {subject}; transform takes a sequence of samples '
            f"and must return one result for each, here {expected}"
        )
    if any(output is None for output in result):
        raise StepError(
            f'step "{name}" returned None for {subject}; to reject a sample, raise AcquisitionError'
        )
    if isinstance(step, RegionStep):
        return list(result)
    return [_with_mask(_as_array(output), value) for output, value in zip(result, values, strict=True)]


def _as_array(value: Any) -> Any:
    """What other libraries hold numbers in, as a numpy array. Anything else is left as it is."""
    if type(value) in (list, np.ndarray, Region):
        return value
    if hasattr(value, "toarray"):  # scipy's sparse arrays
        return value.toarray()
    if hasattr(value, "detach"):  # torch
        return value.detach().cpu().numpy()
    if isinstance(value, np.matrix) or hasattr(value, "to_numpy"):  # pandas, polars and xarray
        return np.asarray(value)
    return value


def _with_mask(output: Any, value: Any) -> Any:
    """A step's output with the mask of its input, if the step dropped the mask and kept the shape."""
    lost = isinstance(output, np.ndarray) and getattr(output, "mask", None) is None
    if lost and isinstance(value, Region) and value.mask is not None and output.shape == value.shape:
        return with_mask_of(value, output)
    return output


def read_only(value: Any) -> Any:
    """Make every array in a template read-only, and return the template.

    A template serves many trials, so a matcher that wrote to it would change the later scores.
    """
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        read_only(value.mask if isinstance(value, Region) else None)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            read_only(item)
    return value


def checked_scores(name: str, result: Any, shape: tuple[int, ...], subject: str) -> Any:
    """A step's scores as float64, if they have this shape and no NaN.

    A NaN would drop its trial from the error rates without a word, so it is treated as a fault in the step.
    """
    with naming_faults(name, subject):
        scores = np.asarray(_as_array(result), dtype=np.float64)
    if scores.shape != shape:
        raise StepError(
            f'step "{name}" returned scores of shape {scores.shape} for {subject}; expected {shape}'
        )
    if np.isnan(scores).any():
        raise StepError(
            f'step "{name}" returned NaN for {subject}; reject samples earlier, with AcquisitionError'
        )
    return scores
