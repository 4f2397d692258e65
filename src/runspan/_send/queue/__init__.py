"""The one queue, with its retries, its ledger, and what happens at a fork or an exit."""
