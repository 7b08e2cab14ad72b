"""A database of generated assets and defects, for the benchmarks that read one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from soffit.config.settings import Settings
from soffit.infra.postgres import EmbeddedPostgres

_FILL = """
SET search_path = soffit_store, public; SET session_replication_role = replica; SELECT setseed(0);
INSERT INTO assets (id, asset_id, name, in_inventory, geom, reach)
SELECT n, 'B-' || n, 'Bridge ' || md5(n::text), true, box, box FROM (
    SELECT n, ST_Expand(ST_Point(random() * 5 - 96, random() * 4 + 43, 4326), 5e-4, 6e-5) AS box
    FROM generate_series(1, :assets) n) t;
INSERT INTO images (id, sha256, bundle, facts, file_date, date)
SELECT id, id, 'b', '{}', now(), now() FROM assets;
INSERT INTO files (uri, stem, sidecars, modified_on, outcome, image)
SELECT format('s3://surveys/2026/%s/DJI_0001.JPG', asset_id), 'dji_0001', '{}', now(), 'done', id
FROM assets;
INSERT INTO surveys (id, asset, date, last_date, date_assumed, defect_count)
SELECT id, id, now(), now(), false, 100 FROM assets;
INSERT INTO sightings (image, asset, survey) SELECT id, id, id FROM assets;
INSERT INTO plans (asset, survey, worst_state, possible_state, defect_count, suspected_count,
    review_count, priority, cost, currency, action, reason, kinds)
SELECT id, id, 1 + id % 3, 3, 100, 0, 1, random() * 100, 5000, 'USD', 'Seal cracks', 'A reason',
    ARRAY(SELECT format('%s|%s|%s|', c, s, 1 + id % 3)
        FROM unnest('{crack,spalling,leakage,corrosion}'::text[]) c,
            unnest('{light,medium,""}'::text[]) s)
FROM assets;
INSERT INTO quantities (asset, element, unit, total_quantity, cs1, cs2, cs3, defect_count)
SELECT id, 'deck', 'ft2', 9000, 8000, 900, 100, 100 FROM assets;
INSERT INTO findings (id, image, asset, defect, defect_class, score, samples_px, sample_spacing_px,
    method, element, material, orientation_from, orientation_deg, length_m, area_m2, extent_mm,
    width_mm, width_low_mm, width_high_mm, max_width_mm, max_width_low_mm, max_width_high_mm,
    gsd_mm, error_m, height_m, lon, lat, geom)
SELECT n, id, id, n, 'crack', 0.5 + r / 2, '', 8,
    'georeferenced', 'deck', 'reinforced', 'north', 180 * r, 1 + r, r / 90, 900 * r,
    1 + r, r, 2 + r, 2 + r, 1 + r, 3 + r,
    1 + r, r / 9, 200 + r, ST_X(at), ST_Y(at), ST_Multi(ST_Buffer(at, 4e-6, 4)) FROM (
    SELECT n, a.id, random() AS r,
        ST_Translate(point, (random() - 0.5) * 1e-3, (random() - 0.5) * 1.2e-4) AS at
    FROM generate_series(1, :defects) n JOIN assets a
        ON a.id = CASE WHEN n <= :defects / 50 THEN 1
            ELSE 1 + n::bigint * (:assets - 1) / :defects END) t;
INSERT INTO defects (id, asset, survey, best_finding, state, possible_state, change, consequence,
    finding_count, length_m, area_m2, quantity, severity, severity_basis, worsened, suspected,
    first_date, action, cost, queued)
SELECT id, asset, asset, id, 1 + id % 3, 3, 'new', random() * 100,
    1, length_m, area_m2, length_m / 0.3048, 'medium', 'width', false, false,
    now(), 'Seal cracks', 40 * length_m, true FROM findings;
ANALYZE
"""


def fill(connection: sa.Connection, assets: int, defects: int) -> None:
    """Over five degrees by four. The first asset has one defect in fifty; each has 17 corners."""
    connection.execute(sa.text(_FILL), {"assets": assets, "defects": defects})


@contextmanager
def scratch_home() -> Iterator[Settings]:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(home=Path(folder))
        try:
            yield settings
        finally:
            EmbeddedPostgres(settings).stop()
