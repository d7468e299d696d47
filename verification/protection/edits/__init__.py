"""Reading an edit to test files: which assertions it changes, and which tests it renames, weakens or loses."""
