"""From a verified plan to the base: who lets it in, testing plans together, and moving the base."""
