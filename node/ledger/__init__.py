"""The ledger is the truth about every object, job and delivery. Its functions work inside the caller's transaction."""
