"""The error that users see as a message instead of a traceback."""


class InputError(Exception):
    """A file, argument or environment is unusable. The message names the cause and the fix."""
