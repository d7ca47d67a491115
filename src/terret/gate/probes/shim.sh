#!/usr/bin/env bash
# Stands first on PATH under a runner's name, and starts the real one so that it reports to the gate.
set -o pipefail
name=${0##*/}
probes=${0%/*/*}
report=${probes%/*}/reports/$$-$RANDOM$RANDOM

real=
while IFS= read -r candidate; do
  [[ $candidate == */probes/bin/* ]] || { real=$candidate; break; }
done < <(type -aP "$name")
# A version manager's own shim may look the name up on PATH again, and find this one.
[[ $TERRET_SHIM == "$$:$name" ]] && PATH=${PATH//"$probes/bin:"/}
export TERRET_SHIM=$$:$name
[[ $real ]] || { echo "$name: command not found" >&2; exit 127; }

case $name in
python* | pytest)
  # `PYTHONPATH=src pytest` would drop the probe.
  [[ $PYTHONPATH == "$probes"* ]] || export PYTHONPATH=$probes${PYTHONPATH:+:$PYTHONPATH}
  ;;
node)
  [[ $NODE_OPTIONS == *"$probes"* ]] || export NODE_OPTIONS="--require \"$probes/preload.cjs\" $NODE_OPTIONS"
  if [[ ! $TERRET_IN_RUNNER ]] && { [[ " $* " == *" --test "* ]] || { [[ -f $1 ]] && grep -qs "['\"]node:test['\"]" "$1"; }; }; then
    version=$("$real" --version) && version=${version#v}
    if ((${version%%.*} >= 20)); then
      flags=(--test-reporter="$probes/reporter.mjs" --test-reporter-destination="$report.events")
      if [[ "$* $NODE_OPTIONS" != *--test-reporter* ]]; then
        ((${version%%.*} >= 23)) && flags+=(--test-reporter=spec) || flags+=(--test-reporter=tap)
      fi
      [[ "$* $NODE_OPTIONS" == *--test-reporter-destination* ]] || flags+=(--test-reporter-destination=stdout)
      TERRET_IN_RUNNER=1 exec "$real" "${flags[@]}" "$@"
    fi
  fi
  ;;
go)
  if [[ $1 == test && ! $TERRET_IN_RUNNER ]]; then
    TERRET_IN_RUNNER=1 "$real" test -json "${@:2}" | tee "$report.go"
    exit
  fi
  ;;
cargo)
  if [[ ($1 == test || $2 == test) && ! $TERRET_IN_RUNNER ]]; then
    # Quiet output names no test, and a first failure would hide the later test programs.
    flags=() added=
    for word in "$@"; do
      [[ $word == -q || $word == --quiet || $word == --no-fail-fast ]] || flags+=("$word")
      [[ $word == test && ! $added ]] && flags+=(--no-fail-fast) && added=1
    done
    TERRET_IN_RUNNER=1 CARGO_TERM_COLOR=never "$real" "${flags[@]}" 2>&1 | tee "$report.cargo"
    exit
  fi
  ;;
esac
exec "$real" "$@"
