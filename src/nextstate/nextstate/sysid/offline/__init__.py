"""The one fit of a fixed-base robot to its logs, which ``train`` and ``identify`` share."""
