"""The network fence: what a command may reach, the two ways to hold it to that, and the gateway that takes it there.

The launcher imports `kernel`, `namespace` and `seccomp` before every command, so those import next to nothing.
"""
