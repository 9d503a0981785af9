"""The state of one episode. A tracker proposes changes to it, and the kernel commits those that are proved."""
