"""All mutable state: open scopes, runs, ids, outcomes, totals and scores."""
