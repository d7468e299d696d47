"""The request path that the plans API and the task store share."""
