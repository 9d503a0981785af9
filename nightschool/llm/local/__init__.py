"""Models that run on this machine: downloaded, converted, cached and served on loopback."""
