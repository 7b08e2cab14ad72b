"""From the findings of one asset to its defects, quantities, records and plan."""
