"""Selection by VIF, by each method."""
