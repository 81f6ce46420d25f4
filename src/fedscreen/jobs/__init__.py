"""The two jobs, with the guards, policy and audit log around them."""
