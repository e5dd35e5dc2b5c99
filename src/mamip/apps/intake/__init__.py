"""Takes scans in through the worklist's page: dropped, retrieved from the PACS, or simulated as a sample."""
