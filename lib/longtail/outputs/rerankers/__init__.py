"""A reranker reorders or adds to the candidates of a list, before the cut to N."""
