"""The visual suite: screenshots of a change's pages, compared with the base's."""
