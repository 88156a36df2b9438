"""A study's report: an HTML page, Markdown and LaTeX tables, and CSV files."""
