"""The database: prepared statements, short transactions, connections and leases."""
