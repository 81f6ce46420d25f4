"""A party's scratch folder, the threads or cluster that work on it, and one atomic write."""
