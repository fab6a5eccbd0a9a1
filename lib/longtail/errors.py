"""Failures that reach the user as one message and an exit code, without a stack trace."""


class LongtailError(Exception):
    exit_code = 1


class InputError(LongtailError):
    """Bad input or configuration."""

    exit_code = 2


class GateRefusedError(LongtailError):
    exit_code = 3
