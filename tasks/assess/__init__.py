"""Stage 7: condition states, quantities, and each asset's records and plan."""
