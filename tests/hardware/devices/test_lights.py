import pytest

from candy_bio.core.errors import DeviceError
from candy_bio.hardware.devices.lights import SerialLights
from candy_bio.rigs import Controller, Step, load_rig, rig_file

SWEET = load_rig()
ONE_BANK = Step(role="photometric", wavelength=850, banks=("nw",))


def lights(controller, rig=SWEET, **changes):
    return SerialLights(rig, Controller(**controller.settings | changes))


def test_a_step_lights_its_banks_and_no_others(controller):
    device = lights(controller)
    assert device.show(SWEET.sequence[3])
    assert controller.lit == {"ne 950", "nw 950", "sw 950", "se 950"}
    assert device.show(ONE_BANK)
    assert controller.lit == {"nw 850"}
    device.show(None)
    assert not controller.lit
    assert device.dark


def test_a_repeated_light_is_left_burning(controller):
    device = lights(controller)
    device.show(SWEET.sequence[0])
    assert not device.show(SWEET.sequence[1])
    assert len(controller.lines) == 5


def test_commands_may_hold_channels_braces_and_any_byte(controller):
    banks = tuple(bank.model_copy(update={"channels": ("7", "8", "9")}) for bank in SWEET.banks)
    device = lights(controller, SWEET.model_copy(update={"banks": banks}), on='\xff{"led": {channel}}\n')
    device.show(ONE_BANK.model_copy(update={"wavelength": 950}))
    assert controller.lines == ["OFF", '\xff{"led": 8}']


@pytest.mark.parametrize("reply", ["{}\nOK\n", "ready\r\nOK\n"])
def test_an_echo_or_a_greeting_may_come_before_the_acknowledgement(controller, reply):
    controller.answer = reply.format
    assert lights(controller).show(ONE_BANK)


@pytest.mark.parametrize("reply", ["NOT OK\n", "ERR 3\n", "OK\r\n"])
def test_any_other_reply_is_quoted(controller, reply):
    controller.answer = lambda line: reply
    with pytest.raises(DeviceError) as raised:
        lights(controller, timeout_s=0.5).show(None)
    assert f"({controller.port}) answered 'OFF\\n' with {reply!r}" in str(raised.value)


def test_an_old_reply_does_not_answer_for_a_silent_controller(controller):
    device = lights(controller, timeout_s=0.5)
    controller.answer = lambda line: "OK\nOK\n"
    device.show(None)
    controller.answer = lambda line: None
    with pytest.raises(DeviceError, match=r"did not answer 'OFF.*may still be on"):
        device.show(None)
    assert not device.dark


def test_a_controller_that_is_unplugged_is_named(controller):
    device = lights(controller)
    controller.unplug()
    with pytest.raises(DeviceError, match=rf"\({controller.port}\) was lost"):
        device.show(ONE_BANK)


def test_a_port_that_is_missing_or_in_use_is_named(controller, tmp_path):
    with pytest.raises(DeviceError, match=r"ttyACM9\) cannot be opened"):
        lights(controller, port=str(tmp_path / "ttyACM9"))
    first = lights(controller)
    with pytest.raises(DeviceError, match=r"cannot be opened.*lock"):
        lights(controller)
    first.close()


def test_only_a_controller_that_has_never_answered_may_be_starting_up(controller):
    device, answer = lights(controller, timeout_s=0.3), controller.answer
    controller.answer = lambda line: None
    with pytest.raises(DeviceError, match=r"did not answer.*startup_s of about 2"):
        device.show(None)
    controller.answer = answer
    device.show(None)
    controller.answer = lambda line: None
    with pytest.raises(DeviceError) as raised:
        device.show(None)
    assert "startup_s" not in str(raised.value) and "# startup_s = 2" in rig_file("sweet").read_text()
