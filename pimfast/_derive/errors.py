"""What ends a derivation. The host's calls are then learnt from runs."""


class Underivable(Exception):
    """The host's code does something that cannot be followed. The text says what."""
