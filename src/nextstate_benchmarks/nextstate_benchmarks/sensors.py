"""Sensor errors that several benchmarks share."""

from nextstate.sim.gaps import effects as fx

MEMS_IMU = fx.ImuError(
    orientation=0.001,
    angular_velocity=0.01,
    acceleration=0.05,
    angular_velocity_bias=(0.002, -0.002, 0.001),
    acceleration_bias=(0.03, -0.02, 0.03),
)
