"""What runs in a job's own process. It sees a folder of files, and never the store."""
