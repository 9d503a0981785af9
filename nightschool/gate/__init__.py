"""The gate decides whether a patch is better, from scores with and without it on held-out tasks. It does no I/O."""
