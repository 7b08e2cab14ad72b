"""Stage 6: joins the findings of one physical defect, and follows it between surveys."""
