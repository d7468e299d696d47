"""The network fence, as far as the worker keeps it: what a command may reach, and the gateway that takes it there."""
