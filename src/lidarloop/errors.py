"""The one error that a user can cure."""


class InputError(Exception):
    """A wrong call or unusable input. The message names the file, the cause and the cure."""
