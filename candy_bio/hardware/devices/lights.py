"""A rig's lights: steady, on GPIO pins, or behind a controller on a serial port.

Each class has the same three members. `show(step)` lights that step's banks, or none for None, and returns
whether the frames that wait in a camera are now out of date. `dark` says whether every light is known to be
off. `close` releases the device.
"""

import time
from contextlib import ExitStack

import serial

from candy_bio.core.errors import DeviceError
from candy_bio.rigs import Controller, Rig, Step

MAX_REPLY_BYTES = 4096


class SteadyLights:
    """Lights that the program cannot switch."""

    def __init__(self) -> None:
        self.dark = True

    def show(self, step: Step | None) -> bool:
        """Switch nothing, but return True at the start of a recording, since waiting frames are older."""
        starting = self.dark and step is not None
        self.dark = step is None
        return starting

    def close(self) -> None:
        pass


class PinLights:
    """Lights whose drivers are wired to GPIO pins, with a pin for each bank and wavelength."""

    def __init__(self, rig: Rig) -> None:
        try:
            import gpiozero
        except ImportError:
            raise DeviceError('lights on GPIO pins need gpiozero: pip install "candy-bio[gpio]"') from None
        self._outputs = {}
        self._lit: set[tuple[str, int]] | None = set()
        with ExitStack() as opened:
            for bank in rig.banks:
                for wavelength, pin in zip(bank.wavelengths, bank.pins, strict=True):
                    try:
                        output = gpiozero.OutputDevice(pin, active_high=bank.active_high, initial_value=False)
                    except Exception as error:  # each of gpiozero's pin libraries has errors of its own
                        raise DeviceError(
                            f'pin {pin} of bank "{bank.name}" cannot be used: {error}'
                        ) from None
                    self._outputs[bank.name, wavelength] = opened.enter_context(output)
            self._opened = opened.pop_all()

    @property
    def dark(self) -> bool:
        return self._lit == set()

    def show(self, step: Step | None) -> bool:
        wanted = {(bank, step.wavelength) for bank in step.banks} if step else set()
        if wanted and wanted == self._lit:
            return False
        self._lit = None  # unknown until the switching is done
        for output in self._outputs.values():
            output.off()
        for light in wanted:
            self._outputs[light].on()
        self._lit = wanted
        return True

    def close(self) -> None:
        self._opened.close()


class SerialLights:
    """Lights behind a serial controller, which must acknowledge each command."""

    def __init__(self, rig: Rig, controller: Controller) -> None:
        self._rig = rig
        self._controller = controller
        self._lit: list[str] | None = None
        self._has_answered = False
        try:
            self._port = serial.Serial(
                controller.port,
                controller.baud,
                timeout=controller.timeout_s,
                write_timeout=controller.timeout_s,
                exclusive=True,  # two programs switching one set of lights would mislabel each other's frames
            )
        except (OSError, ValueError) as error:
            raise self._fault(f"cannot be opened: {error}") from None
        time.sleep(controller.startup_s)

    @property
    def dark(self) -> bool:
        """Whether the controller has confirmed that every light is off."""
        return self._lit == []

    def show(self, step: Step | None) -> bool:
        commands = [self._on_command(bank, step.wavelength) for bank in step.banks] if step else []
        if commands and commands == self._lit:
            return False
        self._lit = None  # unknown until every command is acknowledged
        self._send(self._controller.off, "the lights may still be on, so check it or cut its power")
        for command in commands:
            self._send(command, "check [controller] in the rig file")
        time.sleep(self._controller.settle_s)
        self._lit = commands
        return True

    def close(self) -> None:
        self._port.close()

    def _on_command(self, name: str, wavelength: int) -> str:
        """Return the command that turns on one wavelength of the bank with this name."""
        bank = self._rig.bank(name)
        channel = bank.channels[bank.wavelengths.index(wavelength)] if bank.channels else ""
        # Not str.format: a controller that speaks JSON has braces of its own.
        command = self._controller.on.replace("{bank}", name).replace("{wavelength}", str(wavelength))
        return command.replace("{channel}", channel)

    def _send(self, command: str, advice: str) -> None:
        """Send one command and wait for its acknowledgement. `advice` ends the message of any error."""
        expected = self._controller.acknowledgement
        if not self._has_answered:
            advice += (
                ". Most Arduino boards restart when their port is opened: for one, give [controller] "
                f"a startup_s of about {max(2, 2 * self._controller.startup_s):g}"
            )
        try:
            self._port.read(self._port.in_waiting)  # a greeting or a late reply is not this command's answer
            self._port.write(command.encode("latin-1"))
            reply = self._port.read_until(expected.encode("latin-1"), MAX_REPLY_BYTES).decode("latin-1")
        except OSError as error:
            raise self._fault(f"was lost at {command!r} ({error}); {advice}") from None
        if not reply:
            raise self._fault(f"did not answer {command!r} within {self._controller.timeout_s:g} s; {advice}")
        # An echo or whole lines may come first, but "NOT OK" does not acknowledge with "OK".
        before = reply.removesuffix(expected).removeprefix(command)
        if not reply.endswith(expected) or before[-1:] not in ("", "\n", "\r"):
            raise self._fault(f"answered {command!r} with {reply[-80:]!r}, not {expected!r}; {advice}")
        self._has_answered = True

    def _fault(self, problem: str) -> DeviceError:
        return DeviceError(f"light controller ({self._controller.port}) {problem}")
