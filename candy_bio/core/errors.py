"""The exceptions that candy-bio raises on purpose."""


class CandyError(Exception):
    """Something that the user can put right. The message gives the value, where it is, and what to do."""


class InputError(CandyError, ValueError):
    """A file, protocol, option or argument that cannot be used."""


class AcquisitionError(CandyError):
    """One sample cannot be used. A run counts it as a failure and goes on.

    The message is a short reason without the path ("blank image"), so that failures group by it.
    """


class DeviceError(CandyError):
    """A camera or light controller failed."""


class StepError(CandyError):
    """A pipeline step raised or broke its contract. The message holds the step's own traceback."""
