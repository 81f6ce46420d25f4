"""The steps that the jobs are made of, and their messages."""
