"""Stage 8: layers as files, reports, evidence pictures, the run's summary and the webhook."""
