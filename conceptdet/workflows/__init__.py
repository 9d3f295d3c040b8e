"""One file a job, each putting stages in order."""
