"""From a file or a query to typed columns, keys and periods. Nothing here uses the link.

`dataset.load` is the way in. `staging` copies any format to Parquet in scratch, as a `Source`.
Then `features`, `keys`, `label` and `dates` each give the SQL that reads their columns from it.
"""
