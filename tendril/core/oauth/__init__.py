"""OAuth 2.0, on django-oauth-toolkit."""
