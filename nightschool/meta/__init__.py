"""The fixed meta-agent. It is handed `Evidence`, and cannot reach the store or an environment."""
