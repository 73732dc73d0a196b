#!/usr/bin/env bash
# One night's work: [KEY=COLUMN] nightly.sh DAY [OPTION...]. Safe to run again after any failure, or after success.
# Reads the Parquet files under data/day=DAY/, and needs subseg and duckdb on the PATH. The options are those of
# subseg segment.
set -euo pipefail
day=${1:?name the day}
shift
rows="data/day=$day"
export LOG="logs/$day.jsonl"

# A fit gets every option, and apply those that it has.
fitting=("$@")
applying=()
while (($#)); do
  case $1 in
    --clusters | --rank | --neighbors | --method) shift ;;
    --clusters=* | --rank=* | --neighbors=* | --method=* | --robust) ;;
    *) applying+=("$1") ;;
  esac
  shift
done

# Names reach DuckDB through the environment, so they need no quoting.
sql() { duckdb -bail -noheader -list -c "$1"; }
events="read_ndjson(getenv('LOG'), columns = {event: 'text', code: 'text', message: 'text'})"
run() { subseg "$@" --log json >/dev/null 2>>"$LOG"; }
mkdir -p logs joined models
: >"$LOG"
# Warnings and errors are in the log; pass them on to the scheduler.
alert() { sql "SELECT 'ALERT: ' || message FROM $events WHERE event IN ('warning', 'error')" >&2; }
trap alert EXIT

# The newest model from before today, so that a retry starts from the same one.
model=
for earlier in models/day=*; do
  if [[ -d $earlier && $earlier < models/day=$day ]]; then model=$earlier; fi
done

status=0
export RESULT="models/day=$day"
if [[ -z $model ]]; then
  run segment "$rows" -o "$RESULT" ${fitting[@]+"${fitting[@]}"}
else
  run apply "$model" "$rows" -o "labels/day=$day" ${applying[@]+"${applying[@]}"}
  drifts=$(sql "SELECT count(*) FROM $events WHERE code = 'drift'")
  if ((drifts)); then
    # If the refit fails, as on too few rows, the labels of apply are still joined.
    run segment "$rows" -o "$RESULT" --previous "$model" ${fitting[@]+"${fitting[@]}"} || status=$?
  fi
  if ((!drifts || status)); then RESULT="labels/day=$day"; fi
fi

# The key is the column KEY, or else the row's number, which counts through the files in the order that subseg read them.
if [[ -n ${KEY:-} ]]; then
  key="\"${KEY//\"/\"\"}\""
  of_inputs='*'
  of_labels=$key
else
  key=subseg_row
  order="list_position(getvariable('files'), filename), file_row_number"
  of_inputs="*, row_number() OVER (ORDER BY $order) - 1 AS $key"
  of_labels="row AS $key"
fi
# The labels come first, so an input column that is named like one is the one that DuckDB renames.
export JOINED="joined/$day.parquet"
sql "
  SET VARIABLE files = (SELECT files FROM read_json(getenv('RESULT') || '/summary.json'));
  CREATE VIEW inputs AS SELECT $of_inputs FROM read_parquet(getvariable('files'), union_by_name = true);
  CREATE VIEW labels AS
    SELECT $of_labels, cluster, residual, outlier, cluster_path, cluster_confidence
    FROM read_parquet(getenv('RESULT') || '/labels.parquet', hive_partitioning = false);
  SELECT error('KEY repeats or is null, so it cannot pair the rows') FROM labels HAVING count(DISTINCT $key) < count(*);
  COPY (FROM labels JOIN inputs USING ($key)) TO (getenv('JOINED') || '.part') (FORMAT parquet)"
mv "$JOINED.part" "$JOINED"
exit $status
