"""Training examples and input features for question generation."""
