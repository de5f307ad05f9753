# shellcheck shell=bash
# What the scripts that build the library in many ways share. Their second argument may be an archive that saves time:
# the CPU's conformance program as cc -O2 compiled it, library and all.
# shellcheck source=tests/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
make_scratch

suite=(tests/conformance/{,cpu/}*.c)
archive=${2:-}
launcher=() # what runs a program that is not for this machine
linked=()   # files and flags that a native program needs besides
exe=
# shellcheck disable=SC2034
strict=(-pedantic -Wall -Wextra -Wshadow -Wconversion -Wundef -Wcast-qual -Wvla -Werror)

# library COMPILER FLAG...
# With a system header first, as a user may have it, no feature-test macro of the library's could have any effect.
library() {
    need "$1"
    "$@" -include stdio.h -I. -c tests/implementation.c -o "$scratch/library.o"
}

# link_suite COMPILER FLAG...
link_suite() {
    "$@" -I. "${suite[@]}" "$scratch/library.o" -lm -o "$scratch/conformance$exe"
}

link_native_suite() {
    if [[ $archive ]]; then
        cc "${linked[@]}" "$scratch/library.o" "$archive" -lm -pthread -o "$scratch/conformance"
    else
        link_suite cc -O1 -pthread "${linked[@]}"
    fi
}

conform() { "${launcher[@]}" "$scratch/conformance$exe" --level small "$@"; }

# conform_to KERNELS CASES...
conform_to() {
    local cases
    for cases in "${@:2}"; do
        conform --kernel "$1" --case "$cases" >"$scratch/log" || fail "$(cat "$scratch/log")"
        grep '^[1-9][0-9]* passed' "$scratch/log" || fail "no case is named $cases"
    done
}

# These reach each kind of tile, packing and epilogue. Most of the suite's time goes on large shapes, which test loops
# and not compilers, and which conformance-cpu runs.
quick_cases=(ragged-odd-n/ bias-full -inputs/ pairs zero -derivative- -gate- -save- groups-uneven pointers-all)

conform_briefly() {
    conform --kernel scenarios
    conform_to "" "${quick_cases[@]}" random decoding nonfinite
}

# expect_kernels PATTERN...: each names kernels that the log must show to have run.
expect_kernels() {
    local name
    for name; do grep -qE "^[a-z0-9_]+_$name.* [1-9][0-9]* good" "$scratch/log" || fail "no $name kernel ran"; done
}

# expect_advice WORDS COMPILER FLAG...: of a plan of the library that was built last.
expect_advice() {
    "${@:2}" -I. tests/targets/advice.c "$scratch/library.o" -lm -o "$scratch/advice$exe"
    "${launcher[@]}" "$scratch/advice$exe" | grep -F -- "$1" || fail "the advice lacks: $1"
}

# Runs the function build_NAME.
run_build() {
    declare -F "build_${1:-}" >/dev/null || fail "name one of: $(compgen -A function build_ | cut -c 7- | xargs)"
    "build_$1"
}
