"""The errors that the package raises. Each message is one line that a user can act on."""


class StabilizeError(Exception):
    """Base of every error that bad input, options or surroundings can cause."""


class InputError(StabilizeError):
    """An input is missing, unreadable or not what was asked for."""


class OutputError(StabilizeError):
    """An output cannot be written, or writing it would destroy something."""


class OptionError(StabilizeError):
    """A setting is out of range or does not fit the others."""


class WeightsError(StabilizeError):
    """Weights are missing, damaged, of the wrong kind or of a newer format."""


class TrainingError(StabilizeError):
    """Training cannot start or go on."""
