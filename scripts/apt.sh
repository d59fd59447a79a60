# shellcheck shell=bash
# Installing Debian packages, as root or through sudo. Source this file.

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "$0: installing packages needs root or sudo; run this once as root" >&2
        exit 1
    fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -q -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@"
}

# Prints nothing if the package is not installed.
installed_version() {
    dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
        sed -n 's/^installed //p;T;q' || true
}

# Installs those packages that are missing, and does not touch apt if none is.
apt_install() {
    local package missing=()
    for package; do
        [[ $(installed_version "$package") ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    # A source that fails to update may not be one that we need; if it is, installing says so.
    apt_get update || true
    apt_get install "${missing[@]}"
}
