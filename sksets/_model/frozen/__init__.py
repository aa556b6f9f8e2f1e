"""Networks that only stored models have. No first fit makes one, and what they compute is fixed."""
