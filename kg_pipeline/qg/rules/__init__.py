"""Rule-based question templates."""
