"""What runs inside a fresh worker process. It reads one task as JSON and writes one answer."""
