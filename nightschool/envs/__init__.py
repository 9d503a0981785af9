"""An environment supplies tasks, tools and scores. This package loads and runs them, and bundles two examples."""
