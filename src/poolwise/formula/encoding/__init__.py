"""What a fitted formula remembers, to treat new rows alike."""
