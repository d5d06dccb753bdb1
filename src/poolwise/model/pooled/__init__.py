"""A curve fitted to all the rows at once, from which a fit takes its starts and its scales."""
