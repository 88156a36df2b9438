"""Scheduling of a study's jobs, and their execution in worker processes."""
