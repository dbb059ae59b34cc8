"""Files of arrays, one module a format."""
