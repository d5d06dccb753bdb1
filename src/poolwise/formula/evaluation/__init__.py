"""From terms and a table to variables."""
