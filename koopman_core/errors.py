"""The error that users see."""


class KoopmanError(ValueError):
    """Bad input or an impossible request. The message names the cause and the fix."""
