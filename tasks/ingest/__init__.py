"""Stage 1: lists a source's files, and keeps the ledger of what became of each."""
