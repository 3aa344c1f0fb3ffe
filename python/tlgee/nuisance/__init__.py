"""The two nuisances, cross-fitted: the density ratio and the law of Y given X."""
