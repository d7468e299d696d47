"""Running git, and the operations on commits and branches that the rest is built from."""
