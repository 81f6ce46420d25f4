"""Typed messages over mutually authenticated TLS."""
