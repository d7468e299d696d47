"""Who is calling: tokens, OAuth clients, scopes and people's accounts."""
