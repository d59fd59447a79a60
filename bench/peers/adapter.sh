# shellcheck shell=bash
# Shared by the adapters. Source it, define peer_install, peer_up and
# peer_mount HOST MOUNTPOINT, then call: dispatch "$@"
set -euo pipefail
bench=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/..
# shellcheck source=scripts/apt.sh
source "$bench/../scripts/apt.sh"
hosts=$bench/hosts
state=/run/ashlar-${BENCH_PREFIX:-bench} # short path for sockets; removed by "down"
store=$state/store                       # link to STORE_DIR
# shellcheck disable=SC2034
servers=(h1 h2 h3)

on() { "$hosts" run "$@"; }
addr() { "$hosts" addr "$1"; }

# spawn HOST NAME CMD...: run a foreground program in the background, with a log.
spawn() { setsid -f "$hosts" run "$1" "${@:3}" </dev/null >>"$store/log/$2-$1.log" 2>&1; }

# await CMD...: retry until CMD succeeds, for up to a minute.
await() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { echo "$0: gave up on: $*" >&2; return 1; }
        sleep 0.05
    done
}

dispatch() {
    case ${1:-} in
    install) peer_install ;;
    up)
        mkdir -p "${2:?STORE_DIR}"/{h1,h2,h3,meta,log}
        mkdir "$state"
        ln -s "$(realpath "$2")" "$store"
        store=$(realpath "$store")
        peer_up
        ;;
    mount)
        store=$(realpath -e "$store")
        mkdir -p "${3:?MOUNTPOINT}"
        realpath "$3" >>"$state/mounts"
        peer_mount "$2" "$(realpath "$3")"
        await mountpoint -q "$3"
        ;;
    down)
        if [[ -f $state/mounts ]]; then
            sort -u "$state/mounts" | while read -r dir; do umount -l "$dir" 2>/dev/null || true; done
        fi
        "$hosts" halt
        rm -rf "$state"
        ;;
    *) echo "usage: $0 install | up STORE_DIR | mount hK MOUNTPOINT | down" >&2; exit 2 ;;
    esac
}
