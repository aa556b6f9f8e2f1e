"""How sets are held in memory: columns, tables, and the store that joins them."""
