"""The error that the parts of training share."""


class UnfixableError(Exception):
    """A mistake that no retry or restart can mend. Its message is all that the user needs."""
