"""Keys, records and clients that could hold up a worker, each against a real one and a broker."""
