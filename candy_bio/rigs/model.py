"""What a rig file holds.

Axes are those of the image: x right, y up, z towards the cameras. The cameras lie near z = 0 and look along
-z, so a hand is at z = -distance_mm. Lengths are in mm and wavelengths in nm, with 0 for white light.
A size, a distance or a focal length of 0 is one that the file does not state.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from candy_bio.core.anatomies import ANATOMIES, ANATOMY_CHOICES, Anatomy

FORMAT_VERSION = 2
USUAL_WAVELENGTH = 850
MIN_FRAME_SIDE = 16
WHOLE_HAND_BLUR_MM = 2.5
PIXEL_BITS = {"ANY": 8, "GREY": 8, "YUYV": 8, "MJPG": 8, "Y10": 10, "Y12": 12, "Y16": 16, "BGR": 8}

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]
Vector = tuple[float, float, float]
Wavelength = Annotated[int, Field(ge=0, le=2500)]
Bytes = Annotated[str, Field(pattern=r"^[\x00-\xff]+$")]
"""Text for a serial line: each character is one byte."""
Seconds = Annotated[float, Field(gt=0, le=60)]


class _Table(BaseModel):
    """A table of a rig file. It cannot be changed, and it refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Camera(_Table):
    """One camera of a rig.

    Parameters
    ----------
    name : str
        Such as "left".
    width, height : int
        Of a frame, in pixels. By default it is a video's own, or the camera library's usual size.
    pixel_format : {"ANY", "GREY", "YUYV", "MJPG", "Y10", "Y12", "Y16", "BGR"}
        What it delivers. A "BGR" camera records the colour steps, and every other the infrared ones, in grey.
        "ANY" lets the driver choose, and stores 8 bits.
    bit_depth : int
        Stored values run from 0 to ``2**bit_depth - 1``. By default, it is all that the format holds.
    position_mm : (x, y, z)
        Where it is, for the simulator.
    focal_px : float
        The pinhole focal length, in pixels.
    device : str
        A camera's number, a V4L2 device, a GStreamer pipeline or a video file. A Raspberry Pi's camera is
        "picamera2", and its second is "picamera2:1".
    queued_frames : int
        How many frames may have begun their exposure before a change of light, or before a recording.
    timeout_s : float
        The longest wait for a frame.
    exposure, gain : float, optional
        In the driver's units. By default they are left as they are. A Raspberry Pi's camera needs both: the
        exposure in microseconds, and the analogue gain as a factor.
    """

    name: Name
    width: int = Field(default=0, ge=0, le=8192)
    height: int = Field(default=0, ge=0, le=8192)
    pixel_format: Literal["ANY", "GREY", "YUYV", "MJPG", "Y10", "Y12", "Y16", "BGR"] = "ANY"
    bit_depth: int = Field(default=8, ge=8, le=16)
    position_mm: Vector = (0, 0, 0)
    focal_px: float = Field(default=0, ge=0)
    device: str = ""
    queued_frames: int = Field(default=5, ge=0, le=64)
    timeout_s: Seconds = 5
    exposure: float | None = None
    gain: float | None = None

    @property
    def colour(self) -> bool:
        """Whether the camera records the colour steps, and not the infrared ones."""
        return self.pixel_format == "BGR"

    @property
    def deep(self) -> bool:
        """Whether a pixel takes two bytes."""
        return PIXEL_BITS[self.pixel_format] > 8

    @property
    def full_scale(self) -> int:
        """The highest value that a pixel can have."""
        return 2**self.bit_depth - 1

    @property
    def pi_number(self) -> int | None:
        """Which of a Raspberry Pi's cameras this is, or None for any other device."""
        named = re.fullmatch(r"picamera2(?::(\d+))?", self.device)
        return int(named[1] or 0) if named else None

    @model_validator(mode="before")
    @classmethod
    def _format_gives_depth(cls, keys: object) -> object:
        """Accept a pixel format in any letter case, and let it give the default bit depth."""
        if not isinstance(keys, dict) or not isinstance(keys.get("pixel_format"), str):
            return keys
        pixel_format = keys["pixel_format"].strip().upper()
        return {"bit_depth": PIXEL_BITS.get(pixel_format, 8), **keys, "pixel_format": pixel_format}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bit_depth > PIXEL_BITS[self.pixel_format]:
            raise ValueError(f"{self.pixel_format} cannot hold {self.bit_depth} bits")
        if (self.width or self.height) and min(self.width, self.height) < MIN_FRAME_SIDE:
            raise ValueError(f"give both width and height, of {MIN_FRAME_SIDE} pixels or more, or neither")
        if self.pi_number is None:
            return self
        if not (self.exposure and self.gain):
            raise ValueError("picamera2 needs a fixed exposure and gain, as in exposure = 10000 and gain = 1")
        if self.pixel_format not in ("ANY", "GREY", "BGR"):
            raise ValueError(f"picamera2 is read as GREY or BGR, and not as {self.pixel_format}")
        return self


class Bank(_Table):
    """Lights that are switched together.

    Parameters
    ----------
    name : str
        Such as "ne".
    direction : (x, y, z)
        From the hand towards the bank. It is scaled to unit length. Only photometric steps need it.
    wavelengths : tuple of int
        In nm; 0 is white.
    channels : tuple of str, optional
        What the controller calls each of `wavelengths` on this bank.
    pins : tuple of int, optional
        In place of a controller, the GPIO pin of each of `wavelengths`, by its Broadcom (BCM) number.
    active_high : bool
        Whether a high pin lights the bank. Many relay boards need False.
    """

    name: Name
    direction: Vector = (0, 0, 1)
    wavelengths: tuple[Wavelength, ...] = Field(default=(USUAL_WAVELENGTH,), min_length=1)
    channels: tuple[Bytes, ...] = ()
    pins: tuple[Annotated[int, Field(ge=0)], ...] = ()
    active_high: bool = True

    @field_validator("direction")
    @classmethod
    def _unit(cls, direction: Vector) -> Vector:
        """Scale the direction to unit length."""
        x, y, z = direction
        if z <= 0:
            raise ValueError("z must be positive: it points from the hand towards the cameras")
        length = math.hypot(x, y, z)
        # Leaving a unit vector alone keeps a rig equal to itself after it is stored and read again.
        return direction if math.isclose(length, 1) else (x / length, y / length, z / length)

    @model_validator(mode="after")
    def _a_channel_each(self) -> Self:
        if self.channels and len(self.channels) != len(self.wavelengths):
            raise ValueError("give one channel for each wavelength")
        if self.pins and len(self.pins) != len(self.wavelengths):
            raise ValueError("give one pin for each wavelength")
        if not self.active_high and not self.pins:
            raise ValueError("active_high applies to `pins`, and this bank has none")
        return self


class Step(_Table):
    """One frame of a rig's sequence, and what is lit for it.

    Parameters
    ----------
    role : {"vein", "photometric", "colour"}
        What the frame is for. A photometric step lights exactly one bank.
    wavelength : int
        In nm; 0 is white.
    banks : tuple of str
        The names of those that are lit. By default, all of the rig's.
    shot : int
        The number, from 1, of a repeated frame or of a photometric frame's set.
    """

    role: Literal["vein", "photometric", "colour"]
    wavelength: Wavelength
    banks: tuple[Name, ...] = ()
    shot: int = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if self.role == "photometric" and len(self.banks) != 1:
            raise ValueError("a photometric step lights exactly one bank")
        return self


class Controller(_Table):
    """A light controller on a serial port. Commands are sent, and replies expected, exactly as written.

    Parameters
    ----------
    port : str
        Such as "/dev/ttyACM0" or "COM3".
    baud : int
        Bits a second.
    on : str
        Turns one bank on, after {bank}, {wavelength} and {channel} are filled in.
    off : str
        Turns every light off.
    acknowledgement : str
        The reply to every command.
    timeout_s, settle_s, startup_s : float
        The waits for a reply, for the LEDs, and for a board that restarts when its port is opened.
    """

    port: str = Field(min_length=1)
    baud: int = Field(default=115200, gt=0)
    on: Bytes
    off: Bytes
    acknowledgement: Bytes
    timeout_s: Seconds = 1
    settle_s: float = Field(default=0.005, ge=0, le=60)
    startup_s: float = Field(default=0, ge=0, le=60)

    @field_validator("on", "off", "acknowledgement")
    @classmethod
    def _line_ending(cls, text: str) -> str:
        """Refuse a line ending in single quotes, which TOML would send as a backslash and a letter."""
        if text.endswith((r"\n", r"\r")):
            raise ValueError('it ends in a backslash and a letter; a line ending needs "double quotes"')
        return text


class Limits(_Table):
    """What a capture must meet, or be taken again.

    Parameters
    ----------
    min_level : float
        The hand's median, as a share of full scale.
    max_saturated : float
        The share of the hand at full scale.
    max_blur_mm : float
        The blur of the sharpest edges, as a Gaussian's sigma. On a dorsal or a palm rig it is 2.5 by default.
    max_movement_mm : float
        The hand's movement within a photometric set.
    """

    min_level: float = Field(default=0.1, ge=0, le=1)
    max_saturated: float = Field(default=0.05, ge=0, le=1)
    max_blur_mm: float = Field(default=1.2, gt=0)
    max_movement_mm: float = Field(default=1.5, gt=0)


class Rig(_Table):
    """A sensor, real or simulated, as its rig file describes it.

    Parameters
    ----------
    format_version : {1, 2}
        That of the file.
    name : str
        For messages and captures.
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the cameras see. A file of version 1 has none, and is for four-finger hands.
    distance_mm : float, optional
        From the cameras to a well-placed hand.
    cameras : tuple of Camera
        Each with its own name.
    banks : tuple of Bank, optional
        Each with its own name. Steady lights need none.
    sequence : tuple of Step, optional
        The frames of one capture, in order. By default it is one vein frame, with every bank lit.
    controller : Controller, optional
        Switches the banks through a serial port.
    limits : Limits
        The quality that a capture must have.
    """

    format_version: Literal[1, 2]
    name: str = Field(min_length=1)
    anatomy: Anatomy = "hand"
    distance_mm: float = Field(default=0, ge=0)
    cameras: tuple[Camera, ...] = Field(min_length=1, max_length=16)
    banks: tuple[Bank, ...] = Field(default=(), max_length=64)
    sequence: tuple[Step, ...] = Field(default=(), max_length=256, validate_default=True)
    controller: Controller | None = None
    limits: Limits = Field(default=Limits(), validate_default=True)

    def __hash__(self) -> int:
        # Each simulated frame looks its rig up, and pydantic would hash every step and bank.
        return hash(self.name)

    def camera(self, name: str) -> Camera:
        """Return the camera with this name."""
        return {camera.name: camera for camera in self.cameras}[name]

    def bank(self, name: str) -> Bank:
        """Return the bank with this name."""
        return {bank.name: bank for bank in self.banks}[name]

    def cameras_for(self, step: Step | None) -> tuple[Camera, ...]:
        """Return the cameras that record a step. None is a dark frame, which the infrared cameras record."""
        colour = step is not None and step.role == "colour"
        return tuple(camera for camera in self.cameras if camera.colour == colour)

    def steps_for(self, camera: Camera) -> tuple[Step, ...]:
        """Return the steps that a camera records, in order."""
        return tuple(step for step in self.sequence if camera in self.cameras_for(step))

    @property
    def has_pins(self) -> bool:
        """Whether GPIO pins switch the banks."""
        return any(bank.pins for bank in self.banks)

    @property
    def has_geometry(self) -> bool:
        """Whether the file states the banks, the distance, and each camera's size and focal length."""
        cameras_known = all(camera.width and camera.focal_px for camera in self.cameras)
        return bool(self.banks and self.distance_mm and cameras_known)

    @field_validator("anatomy")
    @classmethod
    def _known_anatomy(cls, typed: str) -> Anatomy:
        anatomy = typed.strip().lower()
        if anatomy not in ANATOMIES:
            raise ValueError(f"it must be one of {ANATOMY_CHOICES}")
        return anatomy

    @field_validator("limits")
    @classmethod
    def _blur_for_anatomy(cls, limits: Limits, known: ValidationInfo) -> Limits:
        """Allow more blur by default for a whole hand, whose outline is soft even when it is in focus."""
        if known.data.get("anatomy") in ("dorsal", "palm") and "max_blur_mm" not in limits.model_fields_set:
            return limits.model_copy(update={"max_blur_mm": WHOLE_HAND_BLUR_MM})
        return limits

    @field_validator("sequence")
    @classmethod
    def _with_defaults(cls, steps: tuple[Step, ...], known: ValidationInfo) -> tuple[Step, ...]:
        """Make a missing sequence one vein frame, and let a step that names no banks light them all."""
        banks = known.data.get("banks", ())
        if not steps:
            wavelength = banks[0].wavelengths[0] if banks else USUAL_WAVELENGTH
            steps = (Step(role="vein", wavelength=wavelength),)
        every_bank = tuple(bank.name for bank in banks)
        return tuple(step if step.banks else step.model_copy(update={"banks": every_bank}) for step in steps)

    @model_validator(mode="after")
    def _has_what_version_2_needs(self) -> Self:
        if self.format_version > 1 and "anatomy" not in self.model_fields_set:
            raise ValueError(f"say what the rig sees, with anatomy = one of {ANATOMY_CHOICES}")
        if self.format_version > 1 and not self.cameras_for(None):
            raise ValueError('every camera is "BGR", so none records infrared; leave pixel_format out')
        return self

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        _require_distinct("camera", (camera.name for camera in self.cameras))
        _require_distinct("bank", (bank.name for bank in self.banks))
        _require_distinct("step", map(_describe, self.sequence))
        return self

    @model_validator(mode="after")
    def _steps_have_cameras_and_banks(self) -> Self:
        offered = {bank.name: bank.wavelengths for bank in self.banks}
        for number, step in enumerate(self.sequence, 1):
            if not self.cameras_for(step):
                raise ValueError(f"no camera records step {number}, {_describe(step)}")
            for name in step.banks:
                if name not in offered:
                    known = ", ".join(offered) or "not listed"
                    raise ValueError(f'step {number} lights "{name}", but the banks are {known}')
                if step.wavelength not in offered[name]:
                    raise ValueError(
                        f'step {number} asks for {step.wavelength} nm, which bank "{name}" lacks'
                    )
        return self

    @model_validator(mode="after")
    def _photometric_sets_can_give_normals(self) -> Self:
        steps = [step for step in self.sequence if step.role == "photometric"]
        set_sizes = Counter((step.wavelength, step.shot) for step in steps)
        for (_, shot), count in set_sizes.items():
            if count < 3:
                raise ValueError(f"photometric set {shot} has {count} frames, and normals need at least 3")
        if steps and not self.has_geometry:
            raise ValueError("photometric steps need distance_mm, and each camera's size and focal_px")
        used_banks = {step.banks[0] for step in steps}
        for bank in self.banks:
            if bank.name in used_banks and "direction" not in bank.model_fields_set:
                raise ValueError(f'bank "{bank.name}" lights a photometric step, so it needs a direction')
        return self

    @model_validator(mode="after")
    def _one_way_to_switch(self) -> Self:
        if self.controller and not self.banks:
            raise ValueError("the controller has no [[banks]] to switch")
        if self.controller and self.has_pins:
            raise ValueError("give the banks `pins`, or give a [controller], but not both")
        if self.has_pins and not all(bank.pins for bank in self.banks):
            raise ValueError("one bank has `pins`, so every bank needs them")
        _require_distinct("pin", (pin for bank in self.banks for pin in bank.pins))
        return self

    @model_validator(mode="after")
    def _commands_tell_lights_apart(self) -> Self:
        """Refuse an `on` command that is the same for two lights, since their frames would be mislabelled."""
        if self.controller is None:
            return self
        on = self.controller.on
        if "{channel}" in on:
            if not all(bank.channels for bank in self.banks):
                raise ValueError("the controller's `on` has {channel}, so every bank needs `channels`")
        elif "{bank}" not in on and len(self.banks) > 1:
            raise ValueError("the controller's `on` must hold {bank} or {channel}")
        elif "{wavelength}" not in on and any(len(bank.wavelengths) > 1 for bank in self.banks):
            raise ValueError("the controller's `on` needs {wavelength}, since a bank has several")
        return self


def _describe(step: Step) -> str:
    """Name a step in words. Two steps with the same words could not be told apart in a dataset."""
    bank = f" of bank {step.banks[0]}" if step.role == "photometric" else ""
    return f"{step.role} shot {step.shot}{bank} at {step.wavelength} nm"


def _require_distinct(what: str, names: Iterable[Hashable]) -> None:
    """Refuse a name that is given twice. `what` says what the names stand for."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'{what} "{name}" is given {count} times')
