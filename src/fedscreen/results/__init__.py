"""What a job measures, and the formats in which it is stored."""
