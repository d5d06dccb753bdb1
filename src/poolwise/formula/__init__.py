"""A formula and a table in; a model, and an encoding for new rows, out."""
