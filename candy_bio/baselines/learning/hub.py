"""Finding a pretrained backbone's files, on the Hugging Face hub or on disk.

Weights are read only from safetensors files, so opening a backbone never runs its code.
"""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.imaging.devices import require_torch_extra

RESNET_18 = "timm/resnet18.a1_in1k"
DINOV2_SMALL = "facebook/dinov2-small"
WEIGHTS, CONFIG, PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class BackboneFiles:
    """One revision of a backbone, on this machine."""

    name: str
    """What the user called it."""
    weights: Path
    revision: str
    """The hub's commit. For files of the user's own, it is "sha256:" and the digest of the weights."""

    def settings(self, file: str) -> dict[str, Any]:
        """The content of a JSON file beside the weights, or nothing if there is no such file."""
        path = self.weights.with_name(file)
        if not path.is_file():
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged; delete it, and download the backbone again") from None


def find_backbone(backbone: str | Path, revision: str | None = None) -> BackboneFiles:
    """The files of a folder, a weights file or a model on the hub, which is downloaded if need be."""
    path = Path(backbone).expanduser()
    if path.exists():
        return _on_disk(path, revision)
    if not isinstance(backbone, str) or not _HUB_NAME.fullmatch(backbone):
        raise InputError(f"backbone {backbone} is neither a folder nor a model's name, such as {RESNET_18}")
    return _from_hub(backbone, revision and str(revision))


def _on_disk(path: Path, revision: str | None) -> BackboneFiles:
    """A backbone of the user's own. It is refused if its weights are not those of `revision`."""
    weights = path / WEIGHTS if path.is_dir() else path
    if not weights.is_file():
        raise InputError(f"backbone {path} holds no {WEIGHTS}; weights in other formats are not read")
    with weights.open("rb") as file:
        found = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    if revision and revision != found:
        raise InputError(
            f"the weights in {weights} are not those of revision {revision}; put the earlier weights back, "
            "or start a new run without that revision"
        )
    return BackboneFiles(str(path), weights, found)


@cache  # all the folds of an experiment get the same revision, even if the hub's changes meanwhile
def _from_hub(name: str, revision: str | None) -> BackboneFiles:
    """Download a model's three files, unless the hub's cache on this machine has them."""
    require_torch_extra("huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        weights = Path(hf_hub_download(name, WEIGHTS, revision=revision))
        commit = weights.parent.name  # the hub's cache has a folder for each commit
        if not name.startswith("timm/"):  # timm's other files are of no use to transformers
            _download_if_present(name, CONFIG, commit)
            _download_if_present(name, PREPROCESSOR, commit)
    except Exception as error:  # the errors of the hub's HTTP client share no narrower class
        raise InputError(_download_failure(name, revision, error)) from None
    return BackboneFiles(name, weights, commit)


def _download_if_present(name: str, file: str, commit: str) -> None:
    """Download a file that not every model has. The hub's cache notes a missing one, for use offline."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if try_to_load_from_cache(name, file, revision=commit) is None:
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(name, file, revision=commit)


def _download_failure(name: str, revision: str | None, error: Exception) -> str:
    """The message for a download that failed, with its likely cause and what to do."""
    from huggingface_hub import errors

    if isinstance(error, errors.RevisionNotFoundError):
        return f'backbone {name} has no revision "{revision}" on the model hub; check it, or leave it out'
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"backbone {name} is not a folder here, and the model hub has no such model that you may read; "
            'check the name, or sign in with "hf auth login"'
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"backbone {name} has no {WEIGHTS} on the model hub; weights in other formats are not read"
    if isinstance(error, errors.LocalEntryNotFoundError):
        cause = "it cannot be reached, or refuses the request"
    else:
        cause = getattr(error, "strerror", None) or type(error).__name__
    return (
        f"backbone {name} could not be downloaded from the model hub ({cause}); run the command again, or "
        "download it where there is a network and name its folder as backbone"
    )
