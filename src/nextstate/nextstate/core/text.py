"""Showing names and messages that came from a user's files or from the network."""


def printable(text: str) -> str:
    """The text with the characters that would end a line or steer a terminal spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
