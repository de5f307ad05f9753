# shellcheck shell=bash disable=SC2154
# The part of tests/gpu-check that keeps programs within $deadline, and goes on after one that dies or stalls.

readonly TIMED_OUT=124 KILLED=137 STALLED=99

seconds_left() { echo $((deadline > SECONDS ? deadline - SECONDS : 1)); }

# For questions that a wedged driver would never answer.
briefly() { timeout -k 1 30 "$@"; }

# await PROCESS...
# Fails if one did, and is otherwise cut short if one was.
await() {
    local process worst=0
    for process; do
        wait "$process" || { (($? == CUT_SHORT && worst != FAILED)) && worst=$CUT_SHORT || worst=$FAILED; }
    done
    return "$worst"
}

# watch_over PROCESS LOG PATIENCE
# Ends the process with this script, or fails and ends it once its log has begun and then stood still for too long.
watch_over() {
    local size=0 last_size last_growth=$SECONDS
    trap '' TERM HUP
    while sleep 0.2 && kill -0 "$1"; do
        last_size=$size size=$(wc -c <"$2")
        ((size && size == last_size)) || last_growth=$SECONDS
        if ! kill -0 $$ || (($3 && SECONDS - last_growth > $3)); then
            kill -ALRM "$1"
            return 1
        fi
    done
}

# supervise LOG PATIENCE COMMAND...
# A PATIENCE of 0 is endless. The status is the command's, or TIMED_OUT, or STALLED.
supervise() {
    local process watcher status=0
    timeout -k 2 "$(seconds_left)" "${@:3}" >>"$1" 2>&1 &
    process=$!
    watch_over "$process" "$1" "$2" &>/dev/null &
    watcher=$!
    wait "$process" 2>/dev/null || status=$?
    ((status == TIMED_OUT || status == KILLED)) || return "$status"
    wait "$watcher" || return "$STALLED"
    return $((SECONDS >= deadline ? TIMED_OUT : status))
}

has_reached_end() { grep -qE '^[0-9]+ passed, ' "$1" && ! grep -q 'cannot go on: ' "$1"; }

# run_steps LOG PATIENCE COMMAND...
# For a program that prints "step N", then "check WHAT" before each check in that step, and "N passed, " at the end.
# A step in which it faults or hangs is named, and `--from` starts it again at the next. Each attempt has its own LOG-N.
run_steps() {
    local from=0 result=0 attempt status step doing
    while ((SECONDS < deadline)); do
        attempt=$1-$(printf %04d "$from") status=0
        supervise "$attempt" "$2" "${launcher[@]}" "${@:3}" --from "$from" || status=$?
        read -r step doing < <(awk 'BEGIN { step = -1; doing = "start-up" } /^step / { step = $2; doing = $0 }
            /^check / { doing = substr($0, 7) } END { print step, doing }' "$attempt")
        if ((status == TIMED_OUT)); then
            printf '\nCUT SHORT in %s\n' "$doing" >>"$attempt"
            break
        elif ((status <= FAILED)) && has_reached_end "$attempt"; then
            return $((status | result))
        elif ((status == STALLED)); then
            printf '\nHUNG %s\n' "$doing" >>"$attempt"
        else
            printf '\nFAULTED %s, with status %d\n' "$doing" "$status" >>"$attempt"
        fi
        ((step >= 0)) || return "$FAILED"
        from=$((step + 1)) result=$FAILED
    done
    return $((result ? result : CUT_SHORT))
}

# count_checks LOG...
# Prints how many passed, failed, were skipped and were refused. A program that was ended could not say so itself.
count_checks() {
    awk 'function settle() { counts[outcome]++; outcome = "" }
         FNR == 1 || /^(step|check) / { settle() }
         /^check / { outcome = "passed" }
         /^    refused: / && outcome == "passed" { outcome = "refused" }
         /^skipped / && outcome == "passed" { outcome = "skipped" }
         /^CUT SHORT / && outcome == "passed" { outcome = "" }
         /^(FAILED|HUNG|FAULTED) / { outcome = "failed" }
         END { settle()
               print counts["passed"] + 0, counts["failed"] + 0, counts["skipped"] + 0, counts["refused"] + 0 }' "$@"
}
