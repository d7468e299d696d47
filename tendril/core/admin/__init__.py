"""What every app's admin.py is built from. The pages themselves belong to `tendril.console`."""
