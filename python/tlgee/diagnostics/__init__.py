"""Reports on whether a transfer can be trusted. They change no answer."""
