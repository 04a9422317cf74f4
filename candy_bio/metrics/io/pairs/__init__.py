"""Every sample against every other: matrices of scores, and embeddings."""
