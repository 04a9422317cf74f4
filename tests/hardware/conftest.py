"""Stand-ins for a rig's devices: a controller on a pseudo-terminal, and lossless videos."""

import os
import select
import threading
import tomllib

import cv2
import numpy as np
import pytest
import tomli_w

from candy_bio.rigs import rig_file


class StandInController:
    """Speaks "ON bank nm" and "OFF". `answer` gives the reply to a line; None is silence."""

    def __init__(self):
        tty = pytest.importorskip("tty")
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self.lines, self.lit = [], frozenset()
        self.answer = lambda line: "OK\n"
        self.switched_on = threading.Event()
        self._running = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        pending = b""
        while self._running:
            if select.select([self._master], [], [], 0.02)[0]:
                *lines, pending = (pending + os.read(self._master, 1024)).split(b"\n")
                for line in lines:
                    self._obey(line.decode("latin-1"))

    def _obey(self, line):
        self.lines.append(line)
        self.lit = frozenset() if line == "OFF" else self.lit | {line.removeprefix("ON ")}
        if (reply := self.answer(line)) is not None:
            self.say(reply)
        if self.lit:
            self.switched_on.set()

    def say(self, text):
        os.write(self._master, text.encode())

    def unplug(self):
        if self._running:
            self._running = False
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)

    @property
    def settings(self):
        return {
            "port": self.port,
            "on": "ON {bank} {wavelength}\n",
            "off": "OFF\n",
            "acknowledgement": "OK\n",
            "timeout_s": 20,
            "settle_s": 0,
        }


@pytest.fixture
def controller():
    stand_in = StandInController()
    yield stand_in
    stand_in.unplug()


@pytest.fixture(scope="session")
def write_video():
    def write(path, frames):
        first = frames[0]
        depth = cv2.CV_16U if first.dtype == np.uint16 else cv2.CV_8U
        options = [cv2.VIDEOWRITER_PROP_DEPTH, depth, cv2.VIDEOWRITER_PROP_IS_COLOR, int(first.ndim == 3)]
        codec = cv2.VideoWriter.fourcc(*"FFV1")
        video = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, 30, first.shape[1::-1], options)
        for frame in frames:
            video.write(frame)
        video.release()
        return str(path)

    return write


@pytest.fixture
def small_rig(tmp_path, write_video):
    """The options for the smallest rig file, whose one camera plays these pictures."""

    def write(pictures, anatomy="finger", more=""):
        video = write_video(tmp_path / "main.mkv", pictures)
        head = f'format_version = 2\nname = "box"\nanatomy = "{anatomy}"\n'
        (tmp_path / "box.toml").write_text(f"{head}[[cameras]]\nname = 'main'\ndevice = '{video}'\n{more}")
        return "--rig", tmp_path / "box.toml"

    return write


@pytest.fixture(scope="session")
def write_rig():
    """Write sweet's rig file with only the named cameras, changed as given, and other tables replaced."""

    def write(path, cameras, **tables):
        fields = tomllib.loads(rig_file("sweet").read_text())
        fields["cameras"] = [
            old | cameras[old["name"]] for old in fields["cameras"] if old["name"] in cameras
        ]
        if "colour" not in cameras:
            fields["sequence"] = [step for step in fields["sequence"] if step["role"] != "colour"]
        path.write_text(tomli_w.dumps(fields | tables))
        return path

    return write
