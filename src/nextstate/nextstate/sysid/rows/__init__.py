"""From measurements to whitened regression rows. Online and offline fits use the same ones."""
