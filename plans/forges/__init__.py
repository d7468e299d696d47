"""GitHub, GitLab and Gitea behind one interface. `connecting.connect` gives a repository's `Forge`."""
