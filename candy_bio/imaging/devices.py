"""Checking that torch, which is optional, is installed, and choosing its device."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from candy_bio.core.errors import InputError

if TYPE_CHECKING:
    import torch


def require_torch_extra(*modules: str) -> None:
    """Refuse to go on without torch, or without other `modules` of its extra."""
    for module in ("torch", *modules):
        if find_spec(module) is None:
            raise InputError(
                f'{module} is not installed; run pip install ".[torch]" in the candy-bio checkout'
            )


def torch_device(name: str | None = None) -> "torch.device":
    """The named device, checked; by default the GPU when there is one."""
    require_torch_extra()
    import torch

    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:120]
        raise InputError(
            f'device "{name}" cannot be used ({reason}); choose cpu, or cuda with a GPU'
        ) from None
    if device.type == "cuda":
        # Scores get published: they must repeat, and not lose three digits to the GPU's short floats.
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False
    return device
