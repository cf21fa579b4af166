# shellcheck shell=bash
# Installs what is missing from the system's packages. Sourced by the other scripts.

# Debian puts nats-server in /usr/sbin, which is not on an ordinary user's path.
PATH=$PATH:/usr/local/sbin:/usr/sbin

have() { command -v "$1" >/dev/null; }

as_root() {
    if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

install_package() {
    local package=$1
    echo "Installing $package from the system's packages" >&2
    if have apt-get; then
        as_root apt-get update -qq || echo "Going on with the package lists as they are" >&2
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "$package" >&2
    elif have dnf; then
        as_root dnf install -y "$package" >&2
    elif have apk; then
        as_root apk add "$package" >&2
    elif have pacman; then
        as_root pacman -S --needed --noconfirm "$package" >&2
    elif have brew; then
        brew install "$package" >&2
    else
        return 1
    fi
}

# need PROGRAM [PACKAGE]
need() {
    local program=$1 package=${2:-$1}
    have "$program" || { install_package "$package" && have "$program"; } || {
        echo "error: $program is missing and could not be installed; put it on your PATH and try again" >&2
        exit 1
    }
}

# Rust links with it, and some dependencies are written in C.
need_c_compiler() {
    if have apt-get; then need cc build-essential; else need cc gcc; fi
}

# Debian's package starts a server on the port that `harken serve` wants, where systemd runs.
need_nats_server() {
    have nats-server && return
    need nats-server
    if have systemctl && systemctl is-active --quiet nats-server 2>/dev/null; then
        echo "The package started a nats-server on port 4222, which harken serve would use." >&2
        echo "To free the port: sudo systemctl disable --now nats-server" >&2
    fi
}

# need_from_conda PROGRAM PACKAGE: for what Debian has no package of, or only an old one.
need_from_conda() {
    local program=$1 package=$2 prefix=$PWD/target/$2
    PATH=$PATH:$prefix/bin
    have "$program" && return
    need micromamba
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$package"
}

# A PDF names its font, and the system must have one to draw it with.
need_font() {
    [[ $(find /usr/share/fonts -name '*.[ot]tf' -print -quit 2>/dev/null) ]] || install_package fonts-dejavu-core
}

# Makes target/venv, installs a requirements file into it, and puts it first on the path.
need_python_packages() {
    local requirements=$1 venv=$PWD/target/venv
    need python3
    if [[ ! -x $venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
        python3 -m venv "$venv"
    fi
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
    PATH=$venv/bin:$PATH
}

# need_node_packages FOLDER: installs what the folder's package-lock.json pins.
need_node_packages() {
    need node nodejs
    need npm
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel error >&2
}
