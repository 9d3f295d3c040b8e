"""One module a format. Each `decode` checks the limits, and gives upright uint8 grey or RGB."""
