# shellcheck shell=bash disable=SC2153,SC2154
# The parts of tests/gpu-check. Each writes $log, prints a note for the summary, and passes, fails or is cut short.

# Ways through the kernels that the plainest cases miss, as words in the names of the cases.
readonly sanitized_kinds=(ragged cluster splits groups fp8 layer)

require_program() {
    [[ -x $build/$1 ]] && return
    echo "$1 was not built"
    return "$FAILED"
}

# start_checking NAME PROCESSES PATIENCE COMMAND...
start_checking() {
    local index
    for ((index = 1; index <= $2; index++)); do
        run_steps "$log.$1-$index" "${patience:-$3}" "${@:4}" --verbose --part "$index/$2" "${arguments[@]}" &
        workers+=($!)
    done
}

# conclude STATUS
# Joins the logs of all attempts, less the lines that only showed progress.
conclude() {
    local attempts=("$log".*) status=$1 passed failed skipped
    [[ -e ${attempts[0]} ]] || return "$CUT_SHORT"
    read -r passed failed skipped _ < <(count_checks "${attempts[@]}")
    grep -hEv '^(step |check |    refused: |$)' "${attempts[@]}" >>"$log" || true
    rm "${attempts[@]}"
    echo -n "$passed passed, $failed failed, $skipped skipped"
    if ((failed || (status == 0 && passed == 0))) || grep -qE '^=+ (Invalid|Error|Barrier|Program hit)' "$log"; then
        status=$FAILED
    fi
    if ((status == FAILED)) && grep -q '^CUT SHORT ' "$log"; then echo -n ", and cut short"; fi
    return "$status"
}

# check LEVEL PROCESSES PATIENCE
check() {
    local level=$1 workers=() status=0
    require_program conformance
    if is_rehearsal; then level=small; fi
    start_checking part "$(smaller "$jobs" "$2")" "$3" "$build/conformance" --level "$level"
    await "${workers[@]}" || status=$?
    conclude "$status"
}

# Every kind has processes of its own from the start, so that the deadline cannot leave one out.
sanitize() {
    local sanitizer=(compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no --print-limit 5)
    local kind workers=() status=0 kinds='' counts
    require_program conformance
    if is_rehearsal; then
        sanitizer=() # the launcher stands in for it
    elif ! has compute-sanitizer; then
        echo "there is no compute-sanitizer on the PATH"
        return "$FAILED"
    fi
    for kind in "${sanitized_kinds[@]}"; do
        start_checking "$kind" 2 30 "${sanitizer[@]}" "$build/conformance" --level small --case "$kind"
    done
    await "${workers[@]}" || status=$?
    for kind in "${sanitized_kinds[@]}"; do
        counts=$(cat "$log.$kind"-* 2>/dev/null | count_checks) || true
        kinds+=" $kind ${counts%% *}"
    done
    conclude "$status" || status=$?
    echo ";$kinds"
    return "$status"
}

measure_quantised() {
    local options=() status=0
    require_program quantised
    if is_rehearsal; then options=(--tiny); fi
    run_steps "$log.layers" "${patience:-15}" "$build/quantised" "${options[@]}" || status=$?
    conclude "$status"
}

# The benchmark watches its own kernels and keeps the deadline itself, so that it can still sum up.
measure() {
    local options=(--csv "${log%.log}.csv" --deadline "$(seconds_left)" "$@") deadline=$((deadline + 2)) status=0
    require_program bench
    if is_rehearsal; then options+=(--tiny); fi
    if [[ $patience ]]; then options+=(--timeout "$patience"); fi
    supervise "$log" 0 "${launcher[@]}" "$build/bench" "${options[@]}" "${arguments[@]}" || status=$?
    tail -n 1 "$log"
    return "$status"
}

# A sweep meets every kernel on its first shapes, and cannot afford to wait again for those that are known to hang.
measure_every_kernel() {
    local hung
    hung=$(cat "$results"/{quick,conformance}.log 2>/dev/null |
        awk '/^HUNG [a-z0-9]+_/ && length($2) < 64 { print $2 }' | paste -sd ,) || true
    measure "--$1" --except "$hung"
}

perform() {
    case $1 in
    build) build_programs ;;
    quick) check small 8 15 ;;
    conformance) check full 16 30 ;;
    huge) check huge 4 60 ;;
    sanitizer) sanitize memcheck ;;
    racecheck | synccheck) sanitize "$1" ;;
    quantised) measure_quantised ;;
    bench) measure ;;
    tune) measure --tune 150 --time 20 ;;
    kernels | sweep) measure_every_kernel "$1" ;;
    esac
}
