"""The errors that a user can fix."""


class UserError(Exception):
    """Something that the user can fix. The message says what is wrong, where, and what to do."""
