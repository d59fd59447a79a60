# shellcheck shell=bash disable=SC2034
# What the scripts share. Source this file.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
plain_build=$root/build
sanitized_build=$root/build-sanitize
threads_build=$root/build-threads
interop_dir=$plain_build/interop
lint_venv=$plain_build/venv
# Not the first one on PATH, which may not see Debian's packages.
python=/usr/bin/python3

die() {
    echo "$0: $*" >&2
    exit 1
}

# Prints the calling script's opening comment and exits: as help if the argument asks for it,
# otherwise as a complaint about that argument.
usage() {
    local text
    text=$(sed -n '2,/^[^#]/s/^# \?//p' "$0")
    if [[ $1 == --help || $1 == -h ]]; then
        echo "$text"
        exit 0
    fi
    printf '%s: unexpected argument "%s"\n%s\n' "$0" "$1" "$text" >&2
    exit 2
}

# configure_once DIR: prepares a build folder, with $CONFIGURE_FLAGS, unless it is one already.
configure_once() (
    [[ -f $1/Makefile ]] && return
    read -ra flags <<<"${CONFIGURE_FLAGS:-}"
    if [[ $1 == "$sanitized_build" ]]; then
        flags+=("--with-sanitizer=address,undefined" "CFLAGS=-O1 -g")
    elif [[ $1 == "$threads_build" ]]; then
        flags+=("--with-sanitizer=thread" "CFLAGS=-O1 -g")
    fi
    [[ -x $root/configure ]] || autoreconf -i "$root"
    mkdir -p "$1"
    cd "$1" && ../configure -q "${flags[@]}"
)

# build DIR [MAKE_ARGUMENT]...
build() {
    configure_once "$1"
    make -s -j"$(nproc)" -C "$@"
}
