"""The compiled core, built once for each instruction level."""
