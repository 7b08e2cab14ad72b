-- The published layers. Every change to this file is applied to a database when Soffit next opens
-- it. Add columns at the end, so that users' own views and grants on these survive.

CREATE OR REPLACE VIEW soffit.assets AS
SELECT a.id, a.asset_id, a.name, a.state, a.structure_number, a.in_inventory, a.flag,
       a.length_m, a.width_m, ST_Dimension(a.geom) < 2 AS outline_estimated,
       ST_PointOnSurface(a.geom)::geometry(Point, 4326) AS geom
FROM soffit_store.assets a;

CREATE OR REPLACE VIEW soffit.asset_attributes AS
SELECT a.asset_id, c.key AS name, c.value
FROM soffit_store.assets a, jsonb_each_text(a.attributes) c;

CREATE OR REPLACE VIEW soffit.elements AS
SELECT e.id, a.asset_id, e.element, e.material, e.number, e.parent_number,
       e.total_quantity, e.cs1, e.cs2, e.cs3, e.cs4, e.geom::geometry(MultiPolygon, 4326) AS geom
FROM soffit_store.elements e JOIN soffit_store.assets a ON a.id = e.asset;

CREATE OR REPLACE VIEW soffit.images AS
SELECT f.id, seen.asset_id, f.uri, f.outcome, f.reason, f.run AS run_id, seen.survey_id,
       seen.asset_count, i.unassigned_because, i.date, i.date_assumed,
       (i.facts ->> 'width_px')::integer AS width_px, (i.facts ->> 'height_px')::integer AS height_px,
       i.method, i.error_m, i.gsd_mm, i.remark, i.bundle,
       i.footprint::geometry(MultiPolygon, 4326) AS geom
FROM soffit_store.files f
LEFT JOIN soffit_store.images i ON i.id = f.image
LEFT JOIN LATERAL (
    SELECT a.asset_id, s.survey AS survey_id, (count(*) OVER ())::integer AS asset_count
    FROM soffit_store.sightings s JOIN soffit_store.assets a ON a.id = s.asset
    WHERE s.image = f.image ORDER BY a.id LIMIT 1
) seen ON true;

CREATE OR REPLACE VIEW soffit.findings AS
SELECT n.id, a.asset_id, s.survey AS survey_id, n.defect AS defect_id, f.id AS image_id, f.uri,
       i.date, n.defect_class AS class, n.suspected, n.score, n.element, n.material,
       n.severity, n.severity_basis,
       n.state AS condition_state, n.possible_state,
       n.length_m, n.width_mm, n.max_width_mm, n.max_width_low_mm, n.max_width_high_mm,
       n.area_m2, n.extent_mm, n.gsd_mm, n.method, n.error_m, n.lon, n.lat, n.height_m,
       n.defect IS NOT NULL AND NOT n.suspected AS counted, n.uncounted_because,
       ST_AsText(n.outline_px, 1) AS outline_px,
       n.geom::geometry(MultiPolygon, 4326) AS geom
FROM soffit_store.findings n
JOIN soffit_store.images i ON i.id = n.image AND i.date IS NOT NULL
LEFT JOIN soffit_store.assets a ON a.id = n.asset
LEFT JOIN soffit_store.sightings s ON s.image = n.image AND s.asset = n.asset
LEFT JOIN LATERAL (
    SELECT id, uri FROM soffit_store.files WHERE image = n.image
    ORDER BY outcome <> 'done', id LIMIT 1
) f ON true;

CREATE OR REPLACE VIEW soffit.defects AS
SELECT d.id, n.asset_id, d.survey AS survey_id, s.date, d.finding_count, n.id AS finding_id, n.uri,
       n.class, n.suspected, n.score, n.element, n.material, n.severity, n.severity_basis,
       n.condition_state, n.possible_state,
       n.length_m, n.width_mm, n.max_width_mm, n.max_width_low_mm, n.max_width_high_mm,
       n.area_m2, n.extent_mm, n.gsd_mm, n.method, n.error_m, n.lon, n.lat, n.height_m, n.geom
FROM soffit_store.defects d
JOIN soffit.findings n ON n.id = d.best_finding
JOIN soffit_store.surveys s ON s.id = d.survey;

CREATE OR REPLACE VIEW soffit.condition AS
SELECT s.id, a.asset_id, s.date, s.last_date, s.date_assumed, s.worst_state, s.possible_state,
       s.coverage, s.gsd_mm, s.image_count, s.defect_count, s.crack_count, s.severe_count,
       s.ungraded_count, s.suspected_count, s.uncounted_count,
       s.crack_length_m, s.max_width_mm, s.defect_area_m2, s.profile, a.geom
FROM soffit_store.surveys s JOIN soffit.assets a ON a.id = s.asset;

-- An earlier survey's state still ranks an asset: a later, partial flight must not clear it.
CREATE OR REPLACE VIEW soffit.worklist AS
WITH latest AS (
    SELECT DISTINCT ON (asset) *,
           max(worst_state) OVER earlier AS earlier_worst_state,
           max(possible_state) OVER (PARTITION BY asset) AS ever_possible
    FROM soffit_store.surveys
    WINDOW earlier AS (
        PARTITION BY asset ORDER BY date ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
    ORDER BY asset, date DESC
)
SELECT a.id, a.asset_id,
       (row_number() OVER (
           ORDER BY greatest(s.worst_state, s.earlier_worst_state, 1) DESC,
                    s.ever_possible DESC NULLS LAST, s.severe_count DESC,
                    s.max_width_mm DESC NULLS LAST, s.defect_count DESC, s.suspected_count DESC,
                    a.asset_id
       ))::integer AS rank,
       a.name, s.id AS survey_id, s.date, s.date_assumed, s.worst_state, s.possible_state,
       s.earlier_worst_state, s.coverage, s.defect_count, s.crack_count, s.severe_count,
       s.ungraded_count, s.suspected_count, s.uncounted_count,
       s.crack_length_m, s.max_width_mm, s.defect_area_m2, a.geom
FROM latest s JOIN soffit.assets a ON a.id = s.asset;
