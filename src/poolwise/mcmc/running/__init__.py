"""Running chains, keeping their draws and judging them."""
