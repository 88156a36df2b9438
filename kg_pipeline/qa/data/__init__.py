"""Examples for question answering, and their training labels."""
