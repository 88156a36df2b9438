"""Node-link diagrams: `Diagram` -> `LayeredGraph` -> `Scene` -> SVG, PNG or HTML."""
