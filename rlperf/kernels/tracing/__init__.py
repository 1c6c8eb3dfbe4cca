"""From the graph of an MLX function over all envs, to C++ for one of them."""
