# shellcheck shell=bash
# Shared by the scripts: where the checkout is, and how missing packages get installed.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PG_CONFIG=${PG_CONFIG:-pg_config}
# The distribution's interpreter, because only it sees the distribution's python3-* packages.
export PYTHON=${PYTHON:-/usr/bin/python3}

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Runs make in the checkout.
pg_make() {
    local compiler=${CC:-$("$PG_CONFIG" --cc)} flags overrides=()
    # conda-forge's PostgreSQL expects a compiler that it does not ship, with a warning that is new
    # in GCC 14 and a header that glibc has since merged into locale.h.
    if ! have "${compiler%% *}"; then
        compiler=cc
        flags=$("$PG_CONFIG" --cflags)
        mkdir -p "$ROOT/build/include"
        [[ -f $ROOT/build/include/xlocale.h ]] || touch "$ROOT/build/include/xlocale.h"
        flags="${flags/-Wmissing-variable-declarations/} -idirafter build/include"
        overrides=(CFLAGS="$flags ${COPT:-}")
    fi
    make -C "$ROOT" --no-print-directory PG_CONFIG="$PG_CONFIG" CC="$compiler" "${overrides[@]}" "$@"
}

# Builds the extension and installs it under a directory ($1) that stands for the root.
install_extension() (
    umask 022
    # make cannot tell that objects were built for another PostgreSQL or with other flags.
    local stamp=$ROOT/build/configuration configuration
    configuration="$("$PG_CONFIG" --bindir) ${CC:-} ${COPT:-}"
    if [[ ! -f $stamp || $(<"$stamp") != "$configuration" ]]; then
        pg_make -s clean
        mkdir -p "$ROOT/build"
        echo "$configuration" >"$stamp"
    fi
    pg_make -s install DESTDIR="$1"
) >&2

# Makes the package lists current, once in a run, or stops and names what ($*) is missing.
prepare_apt() {
    [[ -z ${apt_is_ready:-} ]] || return 0
    have apt-get || die "please install what Debian calls: $*"
    ((EUID == 0)) || have sudo || die "please ask an administrator to install: $*"
    as_root apt-get update -qq >&2
    apt_is_ready=1
}

install_packages() {
    (($#)) || return 0
    prepare_apt "$@"
    say "Installing missing packages: $*"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Installs the distribution's PostgreSQL without the system cluster that its package would create.
install_postgresql() {
    local major no_cluster=/etc/postgresql-common/createcluster.d/sbl-no-cluster.conf status=0
    have "$PG_CONFIG" && major=$(postgresql_major)
    prepare_apt "postgresql and postgresql-server-dev, version 15 or later"
    : "${major:=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')}"
    ((major >= 15)) || die "PostgreSQL $major is too old: install 15 or later and set PG_CONFIG"
    install_packages postgresql-common
    as_root mkdir -p "${no_cluster%/*}"
    as_root tee "$no_cluster" >/dev/null <<<'create_main_cluster = false'
    install_packages "postgresql-$major" "postgresql-server-dev-$major" || status=$?
    as_root rm "$no_cluster"
    return "$status"
}

postgresql_major() {
    "$PG_CONFIG" --version 2>/dev/null | sed 's/^PostgreSQL \([0-9]*\).*/\1/'
}

has_postgresql() {
    [[ -x $("$PG_CONFIG" --bindir)/initdb && -f $("$PG_CONFIG" --includedir-server)/postgres.h ]]
} 2>/dev/null

# Takes pairs of the form kind:name=package, and installs the package wherever the name is absent.
require() {
    local need name missing=()
    for need; do
        name=${need#*:}
        name=${name%=*}
        case $need in
        command:*) have "$name" ;;
        header:*) cc -E -include "$name" -x c /dev/null ;;
        library:*) [[ $(cc -print-file-name="$name") == /* ]] ;;
        python:*) "$PYTHON" -c "import importlib.util as u; exit(not u.find_spec('$name'))" ;;
        esac &>/dev/null || missing+=("${need##*=}")
    done
    install_packages "${missing[@]}"
}

require_build_tools() {
    require command:make=make command:cc=gcc header:stdio.h=libc6-dev \
        library:libopenblas.so=libopenblas-serial-dev
    has_postgresql && return
    [[ $PG_CONFIG == pg_config ]] || die "$PG_CONFIG does not lead to a server and its headers"
    install_postgresql
}

# Only the distribution's PostgreSQL has a package of it. With another, its tests are skipped.
require_pg_cron() {
    [[ -f $("$PG_CONFIG" --sharedir)/extension/pg_cron.control ]] ||
        [[ $("$PG_CONFIG" --bindir) != /usr/lib/postgresql/* ]] ||
        install_packages "postgresql-$(postgresql_major)-cron"
}

require_test_tools() {
    require_build_tools
    require_pg_cron
    require command:/usr/bin/python3=python3 python:numpy=python3-numpy python:scipy=python3-scipy \
        python:mpmath=python3-mpmath python:psycopg=python3-psycopg python:pytest=python3-pytest \
        header:lapacke.h=liblapacke-dev
}

require_fuzz_tools() {
    require_build_tools
    require command:clang=clang library:libstdc++.so=g++ command:llvm-symbolizer=llvm
    compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" >/dev/null ||
        install_packages libclang-rt-dev
}

require_lint_tools() {
    require_build_tools
    require command:git=git command:clang-format=clang-format command:clang-tidy=clang-tidy \
        command:shellcheck=shellcheck python:ensurepip=python3-venv header:lapacke.h=liblapacke-dev
}

# Lists the project's files that match any of the git patterns given, committed or not.
project_files() {
    local file
    git -C "$ROOT" ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
        [[ ! -f $ROOT/$file ]] || echo "$file"
    done
}

# Copies the checkout as it is now, without what was built, to a new repository ($1).
copy_checkout() {
    mkdir "$1"
    project_files . | tar -C "$ROOT" -c -T - | tar -C "$1" -x
    git -C "$1" init -q
    git -C "$1" add -A
    git -C "$1" -c user.name=copy -c user.email= -c commit.gpgsign=false commit -q -m Copy
}

# Puts the Python packages of a requirements file ($2) in build/$1, and prints that directory.
python_environment() {
    local directory=$ROOT/build/$1
    if ! cmp -s "$2" "$directory/requirements.txt"; then
        require python:ensurepip=python3-venv
        say "Installing the Python packages of ${2#"$ROOT"/} in build/$1"
        "$PYTHON" -m venv "$directory" && "$directory/bin/pip" install -q -r "$2" >&2 || return
        cp "$2" "$directory/requirements.txt"
    fi
    echo "$directory"
}

# Makes servers load AddressSanitizer's runtime ($1). $2 is a directory that they can read.
preload_sanitizer() {
    cc -shared -fPIC -Wl,-z,initfirst -o "$2/first.so" "$ROOT/test/instrument/first.c"
    chmod a+rx "$2/first.so"
    export SBL_SERVER_WRAPPER="env LD_PRELOAD=$1:$2/first.so"
    # PostgreSQL frees by context, and leaves the rest to exit.
    export ASAN_OPTIONS=detect_leaks=0:handle_abort=1:quarantine_size_mb=8
    export UBSAN_OPTIONS=print_stacktrace=1
}
