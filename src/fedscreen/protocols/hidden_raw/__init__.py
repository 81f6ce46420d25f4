"""The joint matrix of raw values, where the participant does not know the match.

It cannot centre its columns on the match, or check their guards. So every statistic is the product
of the initiator's encrypted mask with a column that the participant makes from all its rows.
In order: `strata`, `hidden_matrix.Parts`, `vetting` with its `moments`, and `hidden_matrix.share`.
"""
