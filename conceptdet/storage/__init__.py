"""All file and table access: the model folder, the feature cache and the index."""
