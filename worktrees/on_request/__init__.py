"""Worktrees that people ask for, and looking at what any worktree holds."""
