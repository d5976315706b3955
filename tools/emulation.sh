# shellcheck shell=bash
# What test_on_wine.sh and test_on_arm.sh share. They set $work, and run from the project's root.

python_version=3.12

# install_python CONDA_PLATFORM WHEEL_PLATFORM SITE_PACKAGES: a foreign Python with all that the tests need.
install_python() {
    [[ -d $work/python ]] ||
        micromamba create --quiet --yes --prefix "$work/python" --platform "$1" \
            --override-channels --channel conda-forge "python=$python_version"
    uv pip install --quiet --target "$3" --python-platform "$2" --python-version $python_version \
        --only-binary :all: --requirements pyproject.toml --extra test
    [[ -d $work/host ]] || uv venv --quiet "$work/host"
    uv pip install --quiet --python "$work/host" Cython setuptools
}

# install_onnxkit SITE_PACKAGES SUFFIX: the package, with each extension built by `compile SOURCE OUTPUT`.
install_onnxkit() {
    local source module built
    mkdir -p "$1/onnxkit" "$work/built"
    tar -C src/onnxkit --exclude='*.so' --exclude='*.c' --exclude=__pycache__ -c . | tar -C "$1/onnxkit" -x
    "$work/host/bin/python" -c 'import setuptools; setuptools.setup()' dist_info --output-dir "$1" &>"$work/metadata.log"
    while read -r source; do
        module=${source#src/} module=${module%.pyx}
        built=$work/built/${module##*/}-$(
            find "${source%/*}" -maxdepth 1 -regex '.*\.\(pyx\|pxi\|h\)' | sort | xargs cat | cksum | tr ' ' -
        )
        if [[ ! -f $built$2 ]]; then
            "$work/host/bin/cython" "$source" --output-file "$built.c"
            compile "$built.c" "$built$2" -I"${source%/*}"
        fi
        cp "$built$2" "$1/$module$2"
    done < <(find src -name '*.pyx')
}
