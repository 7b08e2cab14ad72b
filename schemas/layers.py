"""The names of the published layers, which `sql/views.sql` defines."""

PUBLISHED = "soffit"
LAYERS = (
    *("assets", "elements", "images", "findings", "observations", "defects", "cracks"),
    *("condition", "quantities", "current_quantities", "worklist", "reviews"),
    *("earlier_findings", "earlier_condition"),
)
