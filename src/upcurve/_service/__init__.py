"""What the routes, the pages and the commands all do."""
