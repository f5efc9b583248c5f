"""Running a policy that was trained elsewhere: observations, goals and actions."""
