"""What screens, dialogs and panes are built from: the canvas, borders, and the lines around the panes."""
