"""From variables to design matrices."""
