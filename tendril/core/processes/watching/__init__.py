"""Looking at a running command from outside: whether it is at work, and how much of the machine it takes."""
