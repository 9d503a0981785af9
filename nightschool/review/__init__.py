"""What a person does between nights: look at the workspace, decide on patches, and be told when to."""
