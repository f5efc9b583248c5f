"""The change detector's calibration, as a model stores it."""

from nextstate.schema import Schema


class Calibration(Schema):
    """What the detector needs beside the model."""
