"""Sources with named, typed columns."""
