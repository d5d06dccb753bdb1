"""All that extends Numba: compile options, the kernel cache, structs and vector arithmetic."""
