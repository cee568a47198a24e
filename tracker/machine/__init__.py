"""What any package may need of this machine and process: the cache, locks, hosts and the collector."""
