"""New workspaces, made from the files in `templates/`: the `init` and `demo` commands."""
