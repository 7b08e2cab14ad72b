ALTER TABLE soffit_store.findings
    ADD COLUMN apparent_material TEXT,
    ADD COLUMN doubtful BOOLEAN DEFAULT false NOT NULL,
    ADD COLUMN from_patches BOOLEAN DEFAULT false NOT NULL,
    ADD COLUMN material_basis TEXT;

ALTER TABLE soffit_store.earlier_findings ADD COLUMN suspected BOOLEAN;

-- Until now a material had one of these three sources.
UPDATE soffit_store.findings n SET material_basis = CASE
    WHEN i.named_material IS NOT NULL THEN 'user'
    WHEN EXISTS (
        SELECT FROM soffit_store.elements e WHERE e.id = n.member AND e.material IS NOT NULL
    ) THEN 'element_layer'
    ELSE 'inventory' END
FROM soffit_store.images i WHERE i.id = n.image AND n.material IS NOT NULL;

-- These records stand as they are until the next run, review or `soffit assess`.
UPDATE soffit_store.images SET stale = true WHERE date IS NOT NULL AND id IN (
    SELECT image FROM soffit_store.findings
    WHERE material IN ('asphalt', 'masonry', 'timber', 'steel'));

UPDATE soffit_store.assets SET stale = true WHERE id IN (
    SELECT n.asset FROM soffit_store.observations o
    JOIN soffit_store.findings n ON n.id = o.best_finding
    WHERE o.suspected AND NOT n.suspected
        OR n.scale_error IS NULL AND n.defect_class IN ('spalling', 'exposed_rebar'));
