// The map and the worklist beside it. The address holds the whole view, so a link keeps it.
import { find, toast } from "./common.js";

const config = JSON.parse(find("#map").dataset.config);
const form = find("#filters");
const address = new URLSearchParams(location.search);
for (const field of form.elements) if (field.name) field.value = address.get(field.name) ?? "";
find("#imagery").checked = address.get("imagery") !== "off";

const chosen = () => new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
const filters = () => new URLSearchParams([...chosen()].filter(([name]) => name !== "q"));
const KINDS = { assets: "pbf", defects: "pbf", imagery: "webp" };
const tiles = (name) => [`${location.origin}/tiles/${name}/{z}/{x}/{y}.${KINDS[name]}?${filters()}`];

function remember(changes) {
  for (const [name, value] of Object.entries(changes)) value ? address.set(name, value) : address.delete(name);
  history.replaceState(null, "", `?${address}${location.hash}`);
}

let asking, count;
async function list(wanted = 50) {
  asking?.abort();
  asking = new AbortController();
  count = wanted;
  Object.assign(find("#active"), { textContent: filters().size, hidden: !filters().size });
  try {
    const response = await fetch(`/worklist?${chosen()}&count=${count}`, { signal: asking.signal });
    if (response.ok) find("#worklist").innerHTML = await response.text(); // The server escapes it.
    else toast((await response.json()).detail);
  } catch (error) {
    if (error.name !== "AbortError") toast("The server did not answer.");
  }
}
list();

const state = ["get", "state"];
const colour = ["match", state, ...[1, 2, 3, 4].flatMap((n) => [n, config.colours[n]]), -1, "#fff", config.colours[0]];
const byZoom = (...stops) => ["interpolate", ["linear"], ["zoom"], ...stops];
const vector = (id, source, layer, type, paint, more) => ({ id, source, "source-layer": layer, type, paint, ...more });
const style = {
  version: 8,
  sources: {
    assets: { type: "vector", tiles: tiles("assets"), maxzoom: 18 },
    defects: { type: "vector", tiles: tiles("defects"), minzoom: 15, maxzoom: 22 },
    imagery: { type: "raster", tiles: tiles("imagery"), minzoom: 15, maxzoom: 24 },
  },
  layers: [
    { id: "paper", type: "background", paint: { "background-color": "#e8ecf0" } },
    { id: "imagery", type: "raster", source: "imagery", layout: { visibility: find("#imagery").checked ? "visible" : "none" } },
    vector("outlines", "assets", "outlines", "line", { "line-color": "#28303c", "line-width": 1.5 }),
    vector("areas", "defects", "shapes", "fill", { "fill-color": colour, "fill-opacity": 0.15 }),
    vector("shapes", "defects", "shapes", "line", { "line-color": colour, "line-width": 2 }),
    vector("spots", "defects", "spots", "circle",
      { "circle-color": colour, "circle-radius": byZoom(15, 2, 20, 5), "circle-stroke-color": "#fff", "circle-stroke-width": 1 },
      { maxzoom: 21, layout: { "circle-sort-key": ["get", "consequence"] } }),
    vector("assets", "assets", "assets", "circle",
      {
        "circle-color": colour,
        "circle-radius": byZoom(4, ["case", ["==", state, -1], 2, 4], 14, ["case", ["==", state, -1], 6, 10]),
        "circle-stroke-color": ["case", ["==", state, -1], "#7b8594", "#fff"],
        "circle-stroke-width": byZoom(4, 1, 14, 2),
      },
      { maxzoom: 19, layout: { "circle-sort-key": ["get", "priority"] } }),
  ],
};

const FIT = { padding: 70, maxZoom: 23 };
const start = address.get("at")?.split(",").map(Number) ?? config.bounds;
const framed = !location.hash && start.every(Number.isFinite) && { bounds: start, fitBoundsOptions: FIT };
const map = new maplibregl.Map({ container: "map", style, hash: true, maxZoom: 24, maxPitch: 0, attributionControl: false, ...framed });
map.addControl(new maplibregl.NavigationControl()).addControl(new maplibregl.ScaleControl(), "bottom-right");
map.on("idle", () => (find("#map").dataset.idle = true));
map.on("movestart", () => delete find("#map").dataset.idle);
find("#map").map = map;
remember({ at: null });

// Names, where there are few enough to read. Text in the map itself would need font files.
let labels = [];
map.on("idle", () => {
  const shown = new Map(map.queryRenderedFeatures({ layers: ["assets"] }).map((each) => [each.properties.id, each]));
  labels.forEach((label) => label.remove());
  const places = [...shown.values()].map((each) => map.project(each.geometry.coordinates));
  const crowded = (at) => places.some((other) => other !== at && Math.abs(other.x - at.x) < 90 && Math.abs(other.y - at.y - 12) < 30);
  labels = [...shown.values()].filter((_, n) => shown.size <= 20 && !crowded(places[n])).map(({ properties, geometry }) => {
    const element = Object.assign(document.createElement("span"), { className: "label", textContent: properties.name });
    return new maplibregl.Marker({ element, anchor: "top", offset: [0, 12] }).setLngLat(geometry.coordinates).addTo(map);
  });
});

const popup = new maplibregl.Popup({ maxWidth: "280px", offset: 12, focusAfterOpen: false, closeOnClick: false });
popup.on("close", () => remember({ asset: null, defect: null }));
async function open(kind, id, at) {
  const response = await fetch(`/${kind}s/${Number(id)}/card`);
  if (!response.ok) return;
  popup.setLngLat(at).setHTML(await response.text()).addTo(map);
  remember({ asset: null, defect: null, [kind]: id });
}
for (const kind of ["asset", "defect"]) if (address.has(kind)) open(kind, address.get(kind), map.getCenter());

function under({ point: { x, y } }) {
  const layers = ["assets", "spots", "shapes", "areas"].filter((name) => map.getLayer(name));
  return map.queryRenderedFeatures([[x - 5, y - 5], [x + 5, y + 5]], { layers })[0];
}
map.on("mousemove", (event) => (map.getCanvas().style.cursor = under(event) ? "pointer" : ""));
map.on("click", (event) => {
  const feature = under(event);
  feature ? open(feature.source.slice(0, -1), feature.properties.id, event.lngLat) : popup.remove();
});

function show(event) {
  if (event.target.id === "more") return list(count * 2);
  const job = event.target.closest(".job");
  if (!job || event.target.closest("a")) return;
  const bounds = JSON.parse(job.dataset.bounds);
  if (bounds[0] === null) return job.querySelector("a").click();
  find(".job.chosen")?.classList.remove("chosen");
  job.classList.add("chosen");
  popup.remove();
  map.fitBounds(bounds, { ...FIT, maxDuration: 1500 });
}
find("#worklist").addEventListener("click", show);
find("#worklist").addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches(".job") && show(event));

function refilter({ target }) {
  remember(Object.fromEntries(new FormData(form)));
  list();
  if (target.name !== "q") for (const name in KINDS) map.getSource(name).setTiles(tiles(name));
}
form.addEventListener("input", refilter);
form.addEventListener("reset", (event) => setTimeout(refilter, 0, event));
form.addEventListener("submit", (event) => (event.preventDefault(), find(".job")?.click()));

find("#imagery").addEventListener("change", ({ target }) => {
  map.setLayoutProperty("imagery", "visibility", target.checked ? "visible" : "none");
  remember({ imagery: !target.checked && "off" });
});
// Never from a link: only a click may send a request outside.
if (find("#base")) find("#base").checked = false;
find("#base")?.addEventListener("change", ({ target }) => {
  if (!map.getSource("base")) {
    const attribution = config.baseMap.includes("openstreetmap") ? "© OpenStreetMap contributors" : "";
    map.addSource("base", { type: "raster", tiles: [config.baseMap], tileSize: 256, maxzoom: 19, attribution });
    map.addLayer({ id: "base", type: "raster", source: "base", paint: { "raster-saturation": -0.6 } }, "imagery");
    map.addControl(new maplibregl.AttributionControl({ compact: false }));
  }
  map.setLayoutProperty("base", "visibility", target.checked ? "visible" : "none");
});
