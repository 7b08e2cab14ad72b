"""The names of the published layers, which `views.sql` defines."""

PUBLISHED = "soffit"
LAYERS = ("assets", "elements", "images", "findings", "defects", "condition", "worklist")
