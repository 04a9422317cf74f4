"""Finding the samples that score files name, so that their pictures can be shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.intensity import for_display
from candy_bio.protocols.model import PadProtocol, VerificationProtocol
from candy_bio.runtime.chain import Sample, load

_PICTURE_WIDTH = 320


@dataclass(frozen=True)
class Library:
    """Every sample of some protocols, found by the names that score files give them."""

    rows: pd.DataFrame

    @classmethod
    def of(cls, protocols: Sequence[VerificationProtocol | PadProtocol]) -> "Library":
        catalogues = [catalogue for protocol in protocols for catalogue in protocol.catalogues]
        return cls(pd.concat(catalogues, keys=range(len(catalogues))))

    def has(self, key: str) -> bool:
        return bool((self.rows["key"].astype(str) == key).any())

    def find(self, name: str) -> Sample:
        """The sample with this key or template id, or else the first whose key holds this text."""
        keys = self.rows["key"].astype(str)
        ids = self.rows.get("template_id", keys)
        meanings = keys[ids == name].groupby(level=0).first().unique()  # each list may use the same ids
        if len(meanings) > 1 and not self.has(name):
            raise InputError(f'"{name}" is the id of several templates; give a key: {", ".join(meanings)}')
        for matches in (keys == name, ids == name, keys.str.contains(name, regex=False)):
            if matches.any():
                row = self.rows[matches].iloc[0]
                return Sample(str(row["key"]), row["source"])
        raise InputError(f'"{name}" is neither a file nor a sample of the protocol, such as "{keys.iloc[0]}"')

    def picture(self, key: str) -> NDArray[np.uint8]:
        """A small grey picture of a sample, for a report."""
        loaded = load(self.find(key).source)
        image = np.asarray(loaded.images.mean(axis=0) if isinstance(loaded, LitFrames) else loaded)
        scale = min(1.0, _PICTURE_WIDTH / image.shape[1])
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return np.asarray(for_display(small) * 255, np.uint8)
