"""``nextstate demo``, and the baseline that it is compared with."""
