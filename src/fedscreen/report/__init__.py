"""A result as terminal text, JSON, HTML and a workbook."""
