"""The search for the communities of a network. Start at `choosing`."""
