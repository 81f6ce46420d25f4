"""The hidden match on raw values. No job on WOE, and so no `evaluate`, runs any of this."""
