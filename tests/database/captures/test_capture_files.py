import errno
import pickle
import re
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import (
    Capture,
    check_folder,
    next_capture,
    open_dataset,
    presentations,
    read_capture,
    write_capture,
)
from candy_bio.database.readers.hdf5 import Hdf5Frame
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.rigs import load_rig
from candy_bio.rigs.calibration import FLAT_SHAPE, Calibration, photometric_lightings

SWEET = load_rig()
RIG = SWEET.model_copy(
    update={
        "cameras": tuple(camera.model_copy(update={"width": 24, "height": 16}) for camera in SWEET.cameras)
    }
)


def capture(person="ann", number=1, species="", **fields):
    random = np.random.default_rng([number, *f"{person}{species}".encode()])
    frames = {
        name: list(random.integers(20, 900, (14, 16, 24), dtype=np.uint16)) for name in ("left", "right")
    }
    frames["colour"] = [random.integers(0, 256, (16, 24, 3), dtype=np.uint8)]
    return Capture(RIG, frames, person, "right", number, species, **fields)


def calibration():
    lightings = photometric_lightings(RIG)
    directions = {lighting: np.float32([0.1 * n, 0.2, 0.9]) for n, lighting in enumerate(lightings)}
    flats = dict.fromkeys(lightings, np.full(FLAT_SHAPE, 2, np.float32))
    return Calibration(np.full((16, 24), 10, np.float32), directions, flats)


def test_a_capture_reads_back_as_it_was_written(tmp_path):
    written = capture("Zoë 1", 3, "B3", simulated=True, metadata={"gender": "female"})
    path = write_capture(tmp_path / "captures", written)
    read = read_capture(path)
    assert path == tmp_path / "captures/Zoë 1/right_3_B3.h5"
    assert vars(replace(read, frames={})) == vars(replace(written, frames={}))
    for camera, frames in written.frames.items():
        np.testing.assert_array_equal(read.frames[camera], frames, strict=True)
    assert [p.stat().st_mode & 0o777 for p in (path, *path.parents[:2])] == [0o600, 0o700, 0o700]
    assert next_capture(tmp_path / "captures", "Zoë 1", "right", "B3") == 4
    assert next_capture(tmp_path / "captures", "Zoë 1", "right") == 1


def test_a_capture_is_never_overwritten(tmp_path):
    path = write_capture(tmp_path, capture())
    before = path.read_bytes()
    with pytest.raises(InputError, match="not overwritten"):
        write_capture(tmp_path, capture(simulated=True))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_full_disk_leaves_no_file(tmp_path, monkeypatch):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        write_capture(tmp_path, capture())
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize("name", ["..", "../x", "a/b", "a\\b", "/x", ".hidden", "a\n", "a\0", "x" * 61])
def test_a_name_cannot_lead_outside_the_folder(tmp_path, name):
    for labelled in (capture(name), capture(species=name)):
        with pytest.raises(InputError, match="cannot be used as a name"):
            write_capture(tmp_path / "captures", labelled)
    assert not list(tmp_path.iterdir())


def test_a_folder_gives_calibrated_frames_as_the_live_capture_does(tmp_path):
    live = capture(calibration={"left": calibration()})
    write_capture(tmp_path, live)
    write_capture(tmp_path, replace(live, capture=2, calibration={}))
    sets = presentations(open_dataset(tmp_path).catalogue, "left")
    stored = pickle.loads(pickle.dumps(sets["source"][1])).load()
    assert sets["key"][1] == "ann/right_1.h5#left/set2"
    np.testing.assert_array_equal(stored.images, (np.array(live.frames["left"][10:]) - 10) / 2)
    np.testing.assert_array_equal(stored.bands[950], live.frames["left"][3] - 10)
    np.testing.assert_allclose(stored.lights[:, 0], [0, 0.1, 0.2, 0.3], atol=1e-7)
    lit = live.lit_frames("left", 2)
    np.testing.assert_equal(vars(stored), vars(lit))
    assert len({source.fingerprint() for source in sets["source"]}) == 4


def test_a_folder_of_captures_is_a_dataset_for_both_tasks(tmp_path):
    for person in "abcd":
        for number, species in ((1, ""), (2, ""), (1, "print")):
            write_capture(tmp_path, capture(person, number, species, simulated=person == "c"))
    cut = tmp_path / "a/right_2.h5"
    cut.write_bytes(cut.read_bytes()[:5000])
    (protocol,) = verification_protocols("P5", data=tmp_path)
    probes = protocol.groups["dev"].probes
    assert protocol.origin.simulated and protocol.origin.published is None
    assert probes["person"].tolist() == ["a"] * 3 + ["b"] * 3
    np.testing.assert_array_equal(probes["source"][4].load(), capture("b", 2).frames["left"][1])
    with pytest.raises(AcquisitionError, match="truncated"):
        probes["source"][0].load()
    assert [len(rows) for rows in pad_protocols(data=tmp_path)[0].groups.values()] == [12, 12]
    shutil.copy(tmp_path / "b/right_2.h5", tmp_path / "b/copy.h5")
    with pytest.raises(InputError, match=r"copy\.h5.* have the same person"):
        verification_protocols("P5", data=tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    with h5py.File(write_capture(tmp_path, capture()), "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match="format version 3, newer than 2"):
        open_dataset(tmp_path)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hdf5")
    (folder / "raw").write_bytes(bytes(range(16)))
    with h5py.File(folder / "other.h5", "w") as file:
        file["group/frame"] = np.ones((4, 4))
    with h5py.File(folder / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("other.h5", "group")
        file["soft"] = h5py.SoftLink("/linked/frame")
        file.create_dataset("external", (4, 4), "u1", external=[(str(folder / "raw"), 0, 16)])
        layout = h5py.VirtualLayout((4, 4), "f8")
        layout[:] = h5py.VirtualSource("other.h5", "group/frame", (4, 4))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("huge", (100_000, 100_000), "u2", chunks=(100, 100))
        file.create_dataset("chunk", (4, 4), "u2", chunks=(30_000, 30_000), maxshape=(None, None))
        file["text"] = np.full((4, 4), b"a")
        file["stack"] = np.arange(32, dtype=">u2").reshape(2, 4, 4)
    return str(folder / "a.h5")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("linked/frame", "link refused"),
        ("soft", "link refused"),
        ("external", "storage refused"),
        ("virtual", "storage refused"),
        ("huge", "over the limit"),
        ("chunk", "over the limit"),
        ("text", "numbers"),
        ("absent", "missing frames"),
    ],
)
def test_hdf5_that_leads_elsewhere_or_is_too_large_is_refused(awkward, name, reason):
    for read in (Hdf5Frame(awkward, name).load, Hdf5Frame(awkward, name).fingerprint):
        with pytest.raises(AcquisitionError, match=reason):
            read()


def test_a_frame_of_a_stack_is_read_alone(awkward):
    frame = Hdf5Frame(awkward, "stack", 1).load()
    assert frame.dtype.isnative and frame.ravel().tolist() == list(range(16, 32))
    with pytest.raises(AcquisitionError, match="missing frames"):
        Hdf5Frame(awkward, "stack", 2).load()


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<f4"])
@pytest.mark.parametrize(
    "packing",
    [
        {},
        {"compression": 4},
        {"compression": 1, "shuffle": True},
        {"compression": "lzf"},
        {"compression": 1, "fletcher32": True},
    ],
)
@pytest.mark.parametrize("chunks", [(1, 5, 7), (2, 3, 4), (3, 5, 7)])
def test_every_packing_gives_the_values_that_were_stored(tmp_path, dtype, packing, chunks):
    stack = np.random.default_rng(0).integers(0, 900, (3, 5, 7)).astype(dtype)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("stack", data=stack, chunks=chunks, **packing)
        file.create_dataset("one", data=stack[0], chunks=chunks[1:], **packing)
    frames = [Hdf5Frame(str(path), "one"), *(Hdf5Frame(str(path), "stack", index) for index in (1, 2))]
    np.testing.assert_array_equal([frame.load() for frame in frames], stack)
    seen = {frame.fingerprint() for frame in frames}
    with h5py.File(path, "r+") as file:
        file["stack"][2, -1, -1] += 1
    assert len(seen | {frames[2].fingerprint()}) == 4


@pytest.mark.parametrize("user_block", [0, 512])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_many_threads_read_one_file_without_a_false_failure(tmp_path, user_block, libver):
    stack = np.random.default_rng(0).integers(0, 900, (40, 16, 16), dtype=np.uint16)
    with h5py.File(path := tmp_path / "a.h5", "w", userblock_size=user_block, libver=libver) as file:
        file.create_dataset("stack", data=stack, chunks=(1, 8, 16), compression=1, maxshape=(None, 16, 16))
    with ThreadPoolExecutor(8) as pool:
        frames = list(pool.map(lambda index: Hdf5Frame(str(path), "stack", index).load(), range(40)))
    np.testing.assert_array_equal(frames, stack)


def test_tiles_along_an_unlimited_axis_keep_their_places(tmp_path):
    stack = np.random.default_rng(0).integers(0, 900, (6, 96, 640), dtype=np.uint16)
    with h5py.File(path := tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("stack", data=stack, chunks=(1, 32, 160), compression=1, maxshape=(6, None, 640))
    frames = [Hdf5Frame(str(path), "stack", index) for index in range(6)]
    np.testing.assert_array_equal([frame.load() for frame in frames], stack)
    before = [frame.fingerprint() for frame in frames]
    with h5py.File(path, "r+") as file:
        file["stack"][4, 40, 200] += 1
    assert [index for index, frame in enumerate(frames) if frame.fingerprint() != before[index]] == [4]


def test_chunks_that_were_never_written_hold_the_fill_value(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("some", (2, 2), "u1", chunks=(1, 2), compression=1, fillvalue=7)[0] = 1
        file.create_dataset("none", (2, 2), "u1", chunks=(1, 2), compression=1, fillvalue=7)
    assert Hdf5Frame(str(path), "some").load().tolist() == [[1, 1], [7, 7]]
    assert Hdf5Frame(str(path), "none").load().tolist() == [[7, 7], [7, 7]]
    assert Hdf5Frame(str(path), "some").fingerprint() != Hdf5Frame(str(path), "none").fingerprint()


@pytest.mark.parametrize("packed", [zlib.compress(bytes(35))[:-2], b"junk"], ids=len)
def test_a_chunk_that_does_not_inflate_is_damaged(tmp_path, packed):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("one", (5, 7), "u1", chunks=(5, 7), compression=1)
        stored.id.write_direct_chunk((0, 0), packed)
    with pytest.raises(AcquisitionError, match="damaged"):
        Hdf5Frame(str(path), "one").load()


def test_whatever_changes_a_calibrated_set_changes_its_fingerprint(tmp_path):
    path = write_capture(tmp_path, capture(calibration={"left": calibration()}))
    source = presentations(open_dataset(tmp_path).catalogue, "left")["source"][0]
    seen = {source.fingerprint()}
    for name in ("frames/left", "calibration/left/dark", "calibration/left/flats"):
        with h5py.File(path, "r+") as file:
            file[name][0] += 1
        seen.add(source.fingerprint())
    with h5py.File(path, "r+") as file:
        file.attrs["rig"] = file.attrs["rig"].replace('"bit_depth":10', '"bit_depth":9')
    assert len(seen | {source.fingerprint()}) == 5


@pytest.mark.parametrize(("first", "second"), [("007", "7"), ("0", "00")])
def test_one_person_is_not_stored_under_two_spellings(tmp_path, first, second):
    write_capture(tmp_path, capture(first))
    with pytest.raises(InputError, match=f"already has person {first}"):
        next_capture(tmp_path, second, "right")


def test_a_folder_of_damaged_captures_says_so(tmp_path):
    write_capture(tmp_path, capture()).write_bytes(b"cut")
    with pytest.raises(InputError, match=r"no capture .* can be read"):
        open_dataset(tmp_path)


def test_data_shows_itself_in_one_line(tmp_path):
    path = write_capture(tmp_path, capture())
    dataset = open_dataset(tmp_path)
    assert repr(dataset).endswith(f"captures in {tmp_path}: {len(dataset.catalogue)} frames>")
    assert re.fullmatch(
        r"<Capture 1 of .* hand, .*bona fide: \d+ frames from left.*>", repr(read_capture(path))
    )
    assert re.fullmatch(r"<Findings for .*; 1 files matched, 0 unmatched, .*>", repr(check_folder(tmp_path)))


def test_a_check_names_only_the_frames_of_a_capture_that_are_at_fault(tmp_path):
    path = write_capture(tmp_path, capture())
    with h5py.File(path, "r+") as file:
        file["frames/left"][2] = 0
        file["frames/right"].id.write_direct_chunk((5, 0, 0), b"not gzip")
    catalogue = open_dataset(tmp_path).catalogue
    key_of = {(row.source.camera, row.source.index): row.key for row in catalogue.itertuples()}

    findings = check_folder(tmp_path)

    assert findings.failures == {
        key_of["left", 2]: "blank image",
        key_of["right", 5]: "truncated or damaged HDF5 file",
    }
    assert findings.sizes.total() == len(catalogue) - 2
