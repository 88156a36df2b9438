"""The tasks that train on questions: question answering and question generation."""
