"""The networks that are fitted on a protocol's training people, and the lazy sets that they learn from."""
