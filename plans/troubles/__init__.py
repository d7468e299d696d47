"""Trouble with a repository's set-up that no plan owns, such as a wrong token. The inbox and `doctor` show it."""
