#!/usr/bin/env bash
# Runs each paper's recipe through the workbench, and scores the bundle in use on the same patches.
# The heavy trunks get a subset, so that two cores finish in half an hour.
# Usage: benchmarks/papers.sh DATA OUT. Run it again to go on after an interruption.
set -euo pipefail
data=$(realpath "$1")
mkdir -p "$2" && cd "$2"

dataset() { [ -d "$1" ] || soffit dataset "$data/$2" --out "$1" "${@:3}"; }
train() { [ -d "$1" ] || soffit train "$2" --out "$1" "${@:3}"; }
score() {
    local name="$1-on-$2"
    [ -f "$name.html" ] || soffit evaluate "$2" --out "$name.html" "${@:3}" > "$name.txt"
    echo "$1 on $2: $(grep Balanced "$name.txt")"
}

dataset grades wall_condition --limit 120 --only light medium severe \
    --rename minor_crack=light major_crack=medium spalling=severe
dataset walls sdnet_walls --limit 200
dataset drone uav_cracks --limit 150
dataset kinds wall_condition --limit 50 --only background crack delamination spalling \
    --rename minor_crack=crack major_crack=crack peeling=delamination
dataset elements bridge_elements --limit 300

train wall-grades grades --recipe wall-grades --views 2
score wall-grades grades --bundle wall-grades
train uav-transfer walls --recipe uav-transfer --epochs 2
score uav-transfer walls --bundle uav-transfer
score uav-transfer drone --bundle uav-transfer
for colour in enhanced rgb; do
    train "multivariant-$colour" kinds --recipe multivariant --views 1 --colour "$colour"
    score "multivariant-$colour" kinds --bundle "multivariant-$colour"
done
train swap-head elements --recipe swap-head
score swap-head elements --bundle swap-head
for set in grades walls drone kinds elements; do score soffit "$set"; done
