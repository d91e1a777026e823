"""Matrix decompositions, solvers and norms."""
