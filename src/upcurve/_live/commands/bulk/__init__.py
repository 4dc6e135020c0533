"""Many decisions, reports or recorded cases at once, as columns. Each runs in a transaction."""
