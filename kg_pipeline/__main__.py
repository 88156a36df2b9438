"""`python -m kg_pipeline`."""

from kg_pipeline.cli import main

main(prog_name="kg-pipeline")
