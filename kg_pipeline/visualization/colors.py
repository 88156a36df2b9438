"""The colors that diagrams, plots and reports share."""

TEXT_COLOR = "#1f2937"
MUTED_COLOR = "#64748b"
BLUE = "#2563eb"
ORANGE = "#ea580c"
PURPLE = "#7c3aed"
