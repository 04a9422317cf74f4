"""What a rig file holds.

Axes are those of the image: x right, y up, z towards the cameras. The cameras lie near z = 0 and look along
-z, so a hand is at z = -distance_mm. Lengths are in mm and wavelengths in nm, with 0 for white light.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

FORMAT_VERSION = 1
PIXEL_BITS = {"GREY": 8, "YUYV": 8, "MJPG": 8, "Y10": 10, "Y12": 12, "Y16": 16, "BGR": 8}

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]
Vector = tuple[float, float, float]
Wavelength = Annotated[int, Field(ge=0, le=2500)]
Bytes = Annotated[str, Field(pattern=r"^[\x00-\xff]+$")]
"""Text for a serial line: each character is one byte."""
Seconds = Annotated[float, Field(gt=0, le=60)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Camera(_Table):
    """One camera of a rig.

    Parameters
    ----------
    name : str
        Such as "left".
    width, height : int
        Of a frame, in pixels.
    pixel_format : {"GREY", "YUYV", "MJPG", "Y10", "Y12", "Y16", "BGR"}
        What it delivers. A "BGR" camera records the colour steps, and every other the infrared ones, in grey.
    bit_depth : int
        Stored values run from 0 to ``2**bit_depth - 1``.
    position_mm : (x, y, z)
        Where it is, for the simulator.
    focal_px : float
        The pinhole focal length, in pixels.
    device : str
        A camera's number, a V4L2 device, a GStreamer pipeline or a video file.
    queued_frames : int
        How many frames may have begun their exposure before a change of light.
    timeout_s : float
        The longest wait for a frame.
    exposure, gain : float, optional
        In the driver's units. By default they are left as they are.
    """

    name: Name
    width: int = Field(ge=16, le=8192)
    height: int = Field(ge=16, le=8192)
    pixel_format: Literal["GREY", "YUYV", "MJPG", "Y10", "Y12", "Y16", "BGR"]
    bit_depth: int = Field(ge=8, le=16)
    position_mm: Vector = (0, 0, 0)
    focal_px: float = Field(gt=0)
    device: str = ""
    queued_frames: int = Field(default=5, ge=0, le=64)
    timeout_s: Seconds = 5
    exposure: float | None = None
    gain: float | None = None

    @property
    def colour(self) -> bool:
        return self.pixel_format == "BGR"

    @property
    def deep(self) -> bool:
        """Whether a pixel takes two bytes."""
        return PIXEL_BITS[self.pixel_format] > 8

    @property
    def full_scale(self) -> int:
        return 2**self.bit_depth - 1

    @field_validator("pixel_format", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.strip().upper() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _depth_fits(self) -> Self:
        if self.bit_depth > PIXEL_BITS[self.pixel_format]:
            raise ValueError(f"{self.pixel_format} cannot hold {self.bit_depth} bits")
        return self


class Bank(_Table):
    """Lights that are switched together.

    Parameters
    ----------
    name : str
        Such as "ne".
    direction : (x, y, z)
        From the hand towards the bank. It is scaled to unit length.
    wavelengths : tuple of int
        In nm; 0 is white.
    channels : tuple of str, optional
        What the controller calls each of `wavelengths` on this bank.
    """

    name: Name
    direction: Vector
    wavelengths: tuple[Wavelength, ...] = Field(min_length=1)
    channels: tuple[Bytes, ...] = ()

    @field_validator("direction")
    @classmethod
    def _unit(cls, direction: Vector) -> Vector:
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
        The names of those that are lit.
    shot : int
        The number, from 1, of a repeated frame or of a photometric frame's set.
    """

    role: Literal["vein", "photometric", "colour"]
    wavelength: Wavelength
    banks: tuple[Name, ...] = Field(min_length=1)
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
        The blur of the sharpest edges, as a Gaussian's sigma.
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
    format_version : 1
        That of the file.
    name : str
        For messages and captures.
    distance_mm : float
        From the cameras to a well-placed hand.
    cameras : tuple of Camera
        Each with its own name.
    banks : tuple of Bank
        Likewise.
    sequence : tuple of Step
        The frames of one capture, in order.
    controller : Controller, optional
        Needed only to drive real lights.
    limits : Limits
        The quality that a capture must have.
    """

    format_version: Literal[1]
    name: str = Field(min_length=1)
    distance_mm: float = Field(gt=0)
    cameras: tuple[Camera, ...] = Field(min_length=1, max_length=16)
    banks: tuple[Bank, ...] = Field(min_length=1, max_length=64)
    sequence: tuple[Step, ...] = Field(min_length=1, max_length=256)
    controller: Controller | None = None
    limits: Limits = Limits()

    def __hash__(self) -> int:
        # Each simulated frame looks its rig up, and pydantic would hash every step and bank.
        return hash(self.name)

    def camera(self, name: str) -> Camera:
        return {camera.name: camera for camera in self.cameras}[name]

    def bank(self, name: str) -> Bank:
        return {bank.name: bank for bank in self.banks}[name]

    def cameras_for(self, step: Step | None) -> tuple[Camera, ...]:
        """The cameras that record a step. The infrared ones record a dark frame, which is None."""
        colour = step is not None and step.role == "colour"
        return tuple(camera for camera in self.cameras if camera.colour == colour)

    def steps_for(self, camera: Camera) -> tuple[Step, ...]:
        """The steps that a camera records, in order."""
        return tuple(step for step in self.sequence if camera in self.cameras_for(step))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_distinct("camera", (camera.name for camera in self.cameras))
        _require_distinct("bank", (bank.name for bank in self.banks))
        _require_distinct("step", map(_describe, self.sequence))
        offered = {bank.name: bank.wavelengths for bank in self.banks}
        for number, step in enumerate(self.sequence, 1):
            if not self.cameras_for(step):
                raise ValueError(f"no camera records step {number}, {_describe(step)}")
            for name in step.banks:
                if name not in offered:
                    raise ValueError(f'step {number} lights "{name}", but the banks are {", ".join(offered)}')
                if step.wavelength not in offered[name]:
                    raise ValueError(
                        f'step {number} asks for {step.wavelength} nm, which bank "{name}" lacks'
                    )
        sets = Counter((step.wavelength, step.shot) for step in self.sequence if step.role == "photometric")
        for (_, shot), count in sets.items():
            if count < 3:
                raise ValueError(f"photometric set {shot} has {count} frames, and normals need at least 3")
        return self

    @model_validator(mode="after")
    def _commands_tell_lights_apart(self) -> Self:
        """Otherwise frames would be labelled with a light that was never asked for."""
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
    bank = f" of bank {step.banks[0]}" if step.role == "photometric" else ""
    return f"{step.role} shot {step.shot}{bank} at {step.wavelength} nm"


def _require_distinct(what: str, names: Iterable[Hashable]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f'{what} "{name}" is given {count} times')
