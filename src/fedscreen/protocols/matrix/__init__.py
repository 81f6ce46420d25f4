"""Shares of the joint correlation matrix."""
