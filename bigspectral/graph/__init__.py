"""The second stage: from neighbours, pairs or a given matrix to the symmetric graph W."""
