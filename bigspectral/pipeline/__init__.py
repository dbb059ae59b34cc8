"""Plans a fit and calls the stages in order. Start with `fitting`."""
