"""Jobs that need no stored records: `predict`, `locate` and the demo's survey."""
