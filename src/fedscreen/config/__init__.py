"""What a user can set, and the limits on it."""
