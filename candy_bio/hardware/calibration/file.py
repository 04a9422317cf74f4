"""Storing a rig's calibration. The file names the rig's optics, and is refused once they change."""

import io
from pathlib import Path
from typing import Any

import h5py

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.toml_files import require_version
from candy_bio.database.captures.file import stored_calibration, stored_rig
from candy_bio.database.readers.hdf5 import opened
from candy_bio.hardware.devices.station import Station
from candy_bio.rigs import Rig, rig_file
from candy_bio.rigs.calibration import Calibration, photometric_lightings

FORMAT = "candy-bio calibration"
FORMAT_VERSION = 1
_CONNECTION = {"device", "queued_frames", "timeout_s"}


def default_calibration_path(rig: str | Path, *, simulated: bool) -> Path:
    """Return the usual path of a rig's calibration: beside its file, or in the working folder if built in."""
    rig_file(rig)  # refuses what is no rig
    return Path(rig).with_suffix(".simulated.calibration.h5" if simulated else ".calibration.h5")


def write_calibration(path: Path, station: Station, *, replace: bool = False) -> None:
    """Store a station's calibration, with the rig that it was measured on.

    Parameters
    ----------
    path : Path
        The HDF5 file to write.
    station : Station
        Its `calibration` holds what `calibrate` gave.
    replace : bool
        Whether an existing file may be replaced.
    """
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, rig=station.rig.model_dump_json())
        file.attrs["simulated"] = int(station.simulated)
        for camera, calibration in station.calibration.items():
            calibration.write(file.create_group(f"calibration/{camera}"), station.rig)
    with atomic_file(path, overwrite=replace) as scratch:
        scratch.write_bytes(content.getbuffer())


def read_calibration(path: Path, rig: Rig, *, simulated: bool) -> dict[str, Calibration]:
    """Read a calibration, if it was measured on this rig as it is now.

    Parameters
    ----------
    path : Path
        A file that `write_calibration` made.
    rig : Rig
        Its optics, exposure and banks must not have changed since.
    simulated : bool
        Whether the rig is simulated. The file must agree.

    Returns
    -------
    dict of str to Calibration
        That of each infrared camera.
    """
    try:
        with opened(path) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise AcquisitionError("not a candy-bio calibration")
            require_version(int(file.attrs["format_version"]), FORMAT_VERSION, path)
            if bool(file.attrs["simulated"]) != simulated:
                raise AcquisitionError(f"measured on a {'real' if simulated else 'simulated'} rig")
            calibrated, current = _optics(stored_rig(file)), _optics(rig)
            changed = [name for name in current if current[name] != calibrated.get(name)]
            if changed:
                raise AcquisitionError(f"the rig's {changed[0]} has changed since")
            found = {
                camera.name: stored_calibration(file, rig, camera.name) for camera in rig.cameras_for(None)
            }
            if None in found.values():
                raise AcquisitionError("a camera is missing from it")
            return {name: calibration for name, calibration in found.items() if calibration}
    except AcquisitionError as error:
        raise InputError(f"{path}: {error}; run `candy-bio calibrate` again") from None


def _optics(rig: Rig) -> dict[str, Any]:
    """Return the settings that a calibration depends on, each under the name that a message gives it.

    Plugging a camera into another port changes none of them.
    """
    optics: dict[str, Any] = {
        "distance_mm": rig.distance_mm,
        "set of banks": list(photometric_lightings(rig)),
    }
    for camera in rig.cameras_for(None):
        settings = camera.model_dump(exclude=_CONNECTION)
        optics |= {f'{key} of camera "{camera.name}"': value for key, value in settings.items()}
    for bank in rig.banks:
        optics |= {f'{key} of bank "{bank.name}"': value for key, value in bank.model_dump().items()}
    return optics
