# shellcheck shell=bash
# What the test scripts share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# ctest reports 77 as skipped.
skip() {
    echo "skipped: $*"
    exit 77
}

need() {
    local program
    for program; do command -v "$program" >/dev/null || skip "there is no $program"; done
}

# Sets $scratch to a directory that lasts as long as the script.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# Installs the Debian packages that are missing, if that needs no password. Otherwise it names them and returns 1.
install_packages() {
    local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo -n "${as_root[@]}")
    if command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null; then
        echo "Installing ${missing[*]}"
        as_root=(flock -o /var/lib/dpkg "${as_root[@]}") # scripts that run at once take turns
        "${as_root[@]}" apt-get -qq update || true # the lists at hand may still do
        "${as_root[@]}" apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null && return 0
    fi
    echo "Please install these Debian packages, or your system's equivalents: ${missing[*]}" >&2
    return 1
}
