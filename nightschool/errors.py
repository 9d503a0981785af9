"""The errors that a command shows to its user. Each message names the cause and the fix."""


class NightschoolError(Exception):
    """The command line prints this error as one message, with no traceback."""

    exit_code = 1


class RunFailed(NightschoolError):
    """The input was fine, but the work could not be done."""


class BadInput(NightschoolError):
    """A file, a setting or an argument must be corrected."""

    exit_code = 2
