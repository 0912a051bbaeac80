"""The one error that the chat reports as a message, without a traceback."""


class ChatError(Exception):
    """The user can mend it: a missing file, a model that is not supported, a prompt that is too long."""
