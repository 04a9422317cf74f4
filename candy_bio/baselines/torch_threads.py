"""Letting a network use a run's spare cores, where that leaves every bit of its output as it is.

A run gives each task one thread, so that its scores are the same under every scheduler. With more, torch may
add up in another order. That depends on the shapes and not on the values, so one batch shows it for all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_offer: ContextVar[tuple[int, dict[Any, int]] | None] = ContextVar("offer", default=None)
"""The spare threads, and how many each network may use for each shape of batch."""


@contextmanager
def spare_threads(count: int) -> Iterator[None]:
    """Offer them to the networks that this thread calls, while torch is otherwise kept to one."""
    token = _offer.set((count, {}))
    try:
        yield
    finally:
        _offer.reset(token)


def forward(module: Any, batch: Any) -> Any:
    """The module's output for a tensor."""
    if (offer := _offer.get()) is None or batch.device.type != "cpu":
        return module(batch)
    import torch

    (count, allowed), kind = offer, (id(module), batch.shape)
    if kind in allowed:
        return _on_threads(module, batch, allowed[kind])
    result = module(batch.clone())  # it may write to its input
    if isinstance(result, torch.Tensor):
        result = result.clone()  # and reuse its output
        allowed[kind] = count if torch.equal(result, _on_threads(module, batch, count)) else 1
    return result


def _on_threads(module: Any, batch: Any, count: int) -> Any:
    import torch

    torch.set_num_threads(count)
    try:
        return module(batch)
    finally:
        torch.set_num_threads(1)
