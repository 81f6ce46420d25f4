"""A result as terminal text, JSON, HTML and a workbook.

`screen`, `evaluate`, `stability` and `compare` each say what one job's report holds, as a subclass
of `contents.Report`. `terminal`, `page` and `workbook` write out any of them.
"""
