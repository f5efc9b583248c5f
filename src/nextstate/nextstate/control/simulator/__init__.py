"""The inverse model of a floating base, by inverting a simulator with contacts."""
