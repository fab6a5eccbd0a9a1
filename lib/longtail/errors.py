"""Failures that reach the user as one message and an exit code, without a stack trace."""


class LongtailError(Exception):
    exit_code = 1


class InputError(LongtailError):
    """Bad input or configuration."""

    exit_code = 2


class GateRefusedError(LongtailError):
    """The whole run was refused, and the live lists stay."""

    exit_code = 3


class AlertError(LongtailError):
    """The night left something out or replaced it. All that was sound has gone live."""

    exit_code = 3
