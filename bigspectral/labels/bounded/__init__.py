"""Clusters under `max_cluster_size`. Start at `halving`."""
