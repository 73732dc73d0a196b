#!/usr/bin/env bash
# One night's work: nightly.sh DAY. Safe to run again after any failure, or after success.
# Reads data/day=DAY/, and needs subseg, jq and duckdb on the PATH.
set -euo pipefail
day=$1
rows="data/day=$day"
log() { subseg "$@" --log json --json 2>>"logs/$day.jsonl"; }
mkdir -p logs joined
# Warnings and errors are in the log; pass them on to the scheduler.
trap 'jq -r "select(.event == \"warning\" or .event == \"error\") | \"ALERT $day: \(.message)\"" "logs/$day.jsonl" >&2' EXIT
: >"logs/$day.jsonl"

# The newest model from before today, so that a retry starts from the same one.
model=$(find models -mindepth 1 -maxdepth 1 -name 'day=*' 2>/dev/null | sort | awk -v today="models/day=$day" '$0 < today' | tail -n 1 || true)

if [[ -z $model ]]; then
  result="models/day=$day"
  log segment "$rows" -o "$result" >/dev/null
else
  result="labels/day=$day"
  drift=$(log apply "$model" "$rows" -o "$result" | jq -r '.warnings[] | select(.code == "drift") | .message')
  if [[ -n $drift ]]; then
    result="models/day=$day"
    log segment "$rows" -o "$result" --previous "$model" | jq -r '"refitted; numbers: \(.numbers)"' >&2
  fi
fi

# Results are in input order, so the join needs no key. With a carried key, join on that instead.
duckdb -c "COPY (
  SELECT rows.*, labels.cluster, labels.residual, labels.outlier
  FROM '$rows/*.parquet' AS rows POSITIONAL JOIN '$result/labels.parquet' AS labels
) TO 'joined/$day.parquet'"
