"""Policies that go on learning from the robot, and what their methods share."""
