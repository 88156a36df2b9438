"""Training and ranking implementations, selected by model and device."""
