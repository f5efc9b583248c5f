"""The shipped policy that pushes an object to a pose."""
