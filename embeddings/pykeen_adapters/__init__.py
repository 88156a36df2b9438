"""The backends as a PyKEEN training loop and evaluator."""
