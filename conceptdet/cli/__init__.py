"""Arguments and printing. A command imports its workflow only when it runs."""
