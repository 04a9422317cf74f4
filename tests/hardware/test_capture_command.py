"""The capture command through the real back ends: OpenCV on videos, and pyserial on a pseudo-terminal."""

import io
import signal
import subprocess
import sys

import numpy as np
import pytest

from candy_bio.database import open_dataset, read_capture
from candy_bio.database.captures.file import known_as
from candy_bio.hardware import Presentation, SimulatedStation
from candy_bio.rigs import load_rig

SMALL = {"width": 320, "height": 240, "focal_px": 180, "queued_frames": 2, "timeout_s": 60}
ONE = ("--hand", "right", "--count", 1)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory, write_rig):
    rig = load_rig(write_rig(tmp_path_factory.mktemp("rig") / "r.toml", {"left": SMALL, "colour": SMALL}))
    station, recorded = SimulatedStation(rig), {}
    for name, subject in (("hand", Presentation("001")), ("nothing", "nothing")):
        station.expect(subject)
        recorded[name] = station.record()
    return recorded


@pytest.fixture
def rig(tmp_path, controller, recordings, write_video, write_rig):
    """A rig file whose cameras show these recordings, with two stale frames after each change of light."""

    def build(*shown):
        cameras = {}
        for camera in ("left", "colour"):
            frames = []
            for name in shown:
                for index, frame in enumerate(recordings[name][camera]):
                    stale = [np.zeros_like(frame)] * (0 if index in (1, 2, 4, 5) else 2)
                    frames += [*stale, frame[..., ::-1].copy() if camera == "colour" else frame]
            cameras[camera] = SMALL | {"device": write_video(tmp_path / f"{camera}.mkv", frames)}
        return "--rig", write_rig(tmp_path / "my.toml", cameras, controller=controller.settings)

    return build


@pytest.fixture
def type_in(monkeypatch):
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_what_the_cameras_saw_is_stored_bit_for_bit(cli, rig, controller, recordings, tmp_path, type_in):
    type_in("\n")
    result = cli("capture", "data", "Zoë B", *ONE, *rig("hand"), "--meta", "gender=f")
    assert result.returncode == 0, result.stderr
    assert "Zoë B: hold the right hand still at 110 mm" in result.stderr
    capture = read_capture(path := tmp_path / result.stdout.strip())
    for camera, frames in recordings["hand"].items():
        assert np.array_equal(capture.frames[camera], frames)
    assert (capture.person, capture.simulated, capture.metadata["gender"]) == ("Zoë B", False, "f")
    assert [place.stat().st_mode & 0o077 for place in (path, path.parent, path.parent.parent)] == [0, 0, 0]
    assert not controller.lit
    assert open_dataset(tmp_path / "data").samples().sizes["sample"] >= 14


@pytest.mark.parametrize(
    ("typed", "quality", "status"),
    [
        ("\nwhat\nr\n\n", "good", 0),
        ("\n\n\n", "good", 0),
        ("\nK\n", "no hand in view", 0),
        ("\ns\n", None, 1),
    ],
)
def test_a_poor_recording_is_retaken_kept_or_skipped(cli, rig, tmp_path, type_in, typed, quality, status):
    type_in(typed)
    result = cli("capture", "data", "ann", *ONE, *rig("nothing", "hand"))
    assert "Not good enough: no hand in view" in result.stderr
    assert result.returncode == status
    stored = [read_capture(path).metadata["quality"] for path in tmp_path.glob("data/ann/*")]
    assert [text.partition(" [")[0] for text in stored] == ([quality] if quality else [])


def test_a_real_rig_does_not_record_when_nobody_answers(cli, rig, controller, type_in):
    type_in("")
    assert "--no-prompt" in cli("capture", "data", "ann", *ONE, *rig("hand")).stderr
    assert not controller.switched_on.is_set()


def test_a_later_session_adds_captures_and_a_lost_camera_costs_only_its_own(cli, rig, controller, tmp_path):
    options = ("capture", "data", "ann", "--hand", "right", "--no-prompt", *rig("nothing", "hand"))
    assert cli(*options, "--count", 1).returncode == 0
    first = (tmp_path / "data/ann/right_1.h5").read_bytes()
    result = cli(*options, "--count", 2)
    assert 'error: camera "left"' in result.stderr
    assert files(tmp_path / "data") == ["ann/right_1.h5", "ann/right_2.h5"]
    assert (tmp_path / "data/ann/right_1.h5").read_bytes() == first
    assert not controller.lit


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["../ann"], "cannot be used as a name"),
        (["ann", "--species", "a/b"], "cannot be used as a name"),
        (["ann", "--meta", "person=bob"], "already has a meaning"),
        (["ann", "--meta", "Side=left"], "already has a meaning"),
        (["ann", "--meta", "session=two"], "must be a whole number"),
        (["ann", "--species", "Real"], "would be recorded as an attack"),
        (["ann", "--meta", "visit=1", "--meta", "session=2"], "gives visit twice"),
        (["ann", "--finger", "ring"], "has anatomy hand"),
        (["ann", "--finger", "toe", "--rig", "finger"], "is not one of thumb"),
        (["ann", "--meta", "tall"], "KEY=VALUE"),
        (["ann", "--species", "Z9"], "not simulated"),
        (["ann", "--calibration", "none.h5"], "none.h5: file not found"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, arguments, message):
    assert message in cli("capture", "data", *arguments, "--simulate").stderr
    assert not list(tmp_path.iterdir())


def test_replay_keeps_the_frames_and_their_simulated_label_out_of_a_real_folder(cli, rig, tmp_path):
    devices = rig("hand")
    cli("capture", "real", "ann", *ONE, *devices, "--no-prompt")
    cli("capture", "simulated", "002", *ONE, *devices, "--simulate", "--species", "A2")
    source = tmp_path / "simulated/002/right_1_A2.h5"
    replay = ("bob", *ONE, "--species", "print", "--replay", source)
    assert "holds real captures" in cli("capture", "real", *replay).stderr
    copy = read_capture(tmp_path / cli("capture", "copy", *replay).stdout.strip())
    assert copy.simulated
    assert np.array_equal(copy.frames["left"], read_capture(source).frames["left"])


def test_another_spelling_adds_to_the_same_person(tmp_path):
    for person in ("Ann", "007"):
        (tmp_path / person).mkdir()
    assert [known_as(tmp_path, name) for name in ("ann", "7", "70")] == ["Ann", "007", "70"]


@pytest.mark.parametrize("name", [(), ("sweet",), ("finger",), ("dorsal",), ("palm",)])
def test_the_printed_rig_file_is_the_built_in_one(cli, tmp_path, name):
    (tmp_path / "my.toml").write_text(cli("capture", "--show-rig", *name).stdout)
    assert load_rig(tmp_path / "my.toml") == load_rig(*name)


@pytest.mark.parametrize("more", [("foot",), ("finger", "palm"), ("--rig", "finger"), ("--count", 5)])
def test_show_rig_ignores_nothing(cli, more):
    result = cli("capture", "--show-rig", *more)
    assert (result.returncode, result.stdout) == (1, "")


def start(tmp_path, options, before=""):
    code = f"{before}\nfrom candy_bio.scripts.app import main; main()"
    command = [
        sys.executable,
        "-c",
        code,
        "capture",
        "data",
        "ann",
        "--hand",
        "right",
        "--no-prompt",
        *options,
    ]
    return subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_while_a_light_is_on_leaves_it_off(rig, controller, tmp_path, name):
    number = getattr(signal, name)
    process = start(
        tmp_path, rig("hand", "hand"), "import signal; signal.signal(2, signal.default_int_handler)"
    )

    def answer(line):
        if line == "ON nw 950" and (tmp_path / "data").exists():
            process.send_signal(number)
            return None
        return "OK\n"

    controller.answer = answer
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 128 + number
    assert "Traceback" not in errors
    assert controller.lines[-2:] == ["ON nw 950", "OFF"]
    assert files(tmp_path / "data") == ["ann/right_1.h5"]


def test_a_full_disk_leaves_no_partial_file(rig, controller, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    _, errors = start(tmp_path, rig("hand"), limit).communicate(timeout=120)
    assert errors.splitlines()[-1].startswith("error: data: File too large")
    assert files(tmp_path / "data") == []
    assert not controller.lit


def test_replaying_a_capture_that_lacks_a_camera_says_so(cli):
    cli("database", "simulate", "one", "--subjects", 2, "--part", 1, "--hand", "right", "--camera", "left")
    result = cli("capture", "again", "ann", "--hand", "right", "--count", 1, "--replay", "one/001/right_1.h5")
    assert (result.returncode, "has no frames of camera right" in result.stderr) == (1, True), result.stderr
