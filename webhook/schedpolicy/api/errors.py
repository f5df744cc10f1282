"""The error that a user can act on."""


class UserError(Exception):
    """The command cannot run. The message names the cause and the place, and is printed without a traceback."""
