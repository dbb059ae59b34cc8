"""The labels stage: from the graph, or from its eigenvectors, to a label for each row."""
