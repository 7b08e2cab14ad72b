"""The names of the published layers, which `views.sql` defines."""

PUBLISHED = "soffit"
LAYERS = ("assets", "images", "findings", "defects", "condition", "worklist")
