"""`--attach`: a step in the user's own job, with a sampler on each node, whose samples become processes."""
