"""What the nodes share: QoS, conversions, parameters and the lifecycle base."""
