# shellcheck shell=sh
# Sourced by run-ldc93s1.sh and run-tests.sh, which set $root to the checkout.
# Picks a Python, makes its virtual environment, and sets $python (that environment's) and $python_version.
: "${root:?}"

fail() {
    echo "E $*" >&2
    exit 1
}

# Prints "3.11" for a Python that can make environments. A pyenv shim that is only a name prints nothing.
version_of() {
    "$1" -c 'import ensurepip, sys, venv; print("%d.%d" % sys.version_info[:2])' 2>/dev/null </dev/null || true
}

# find_python PATTERN NAME...: sets $base_python to the first NAME, or failing that pyenv version, that fits PATTERN.
find_python() {
    pattern=$1
    shift
    pyenv_root=${PYENV_ROOT:-$(pyenv root 2>/dev/null || echo "${HOME:-}/.pyenv")}
    # shellcheck disable=SC2231  # the pattern is meant to expand
    for base_python in "$@" "$pyenv_root"/versions/$pattern.*/bin/python; do
        python_version=$(version_of "$base_python")
        # shellcheck disable=SC2254
        case $python_version in $pattern) return 0 ;; esac
    done
    return 1
}

# Prints a word for each limit that an NVIDIA card sets, or nothing if there is no card: "card", "ampere" if CUDA 10
# cannot drive one, and "before-turing" if current cuDNN cannot.
kinds_of_card() {
    command -v nvidia-smi >/dev/null || return 0
    PYTHONPATH=$root "$base_python" -c '
from deepspeech_training.devices import probe, versions
for card in probe.ask_driver(probe.machine_facts()).cards:
    is_ampere = versions.is_too_new(card, versions.CUDA_10_0)
    print("card", "ampere" * is_ampere, "before-turing" * versions.needs_older_cudnn(card))'
}

choose_python() {
    if [ -n "${PYTHON:-}" ]; then
        base_python=$PYTHON
        python_version=$(version_of "$PYTHON")
        reason="PYTHON names it"
        case $python_version in
            3.7 | 3.[1-9][0-9]) return ;;
            "") fail "PYTHON=$PYTHON does not run, or lacks the venv module (Debian's python3-venv)." ;;
            *) fail "PYTHON=$PYTHON is Python $python_version. Use 3.7, or 3.10 or newer." ;;
        esac
    elif [ "$(uname -sm)" != "Linux x86_64" ]; then
        reason="TensorFlow 1.15 needs Linux on x86-64"
    elif ! find_python 3.7 python3.7 python3 python; then
        reason="no Python 3.7 was found"
    elif kinds_of_card | grep -q ampere; then
        reason="TensorFlow 1.15 cannot drive an Ampere or newer card"
    else
        reason="a Python 3.7 was found; PYTHON=python3 chooses another"
        return
    fi
    # A Python that is too new has no TensorFlow yet, so one that is known to have it comes first.
    find_python '3.1[0-3]' python3 python3.13 python3.12 python3.11 python3.10 ||
        find_python '3.[1-9][0-9]' python3 ||
        fail "TensorFlow 2 is needed ($reason), but no Python 3.10 or newer with the venv module was found." \
            "Install one (on Debian, python3-venv too), or name it with PYTHON=."
}

# install PIP_ARGUMENT...: does nothing when it has been done before with this setup.py.
install() {
    request="$(cksum <"$root/setup.py") $*"
    if grep -qxF -e "$request" "$environment/installed" 2>/dev/null; then
        return
    fi
    echo "I Installing $* into $environment. This is done once, and takes a few minutes."
    # While pip works the environment counts as unfinished, so that an interrupted one is made afresh.
    rm -f "$environment/finished"
    "$python" -m pip install --quiet --disable-pip-version-check --prefer-binary "$@" ||
        fail "pip failed, as it says above. Running this script again starts the set-up afresh."
    printf '%s\n' "$request" >>"$environment/installed"
    printf '%s\n' "$root" >"$environment/finished"
}

choose_python
environment=$root/.venv-$python_version
python=$environment/bin/python
project=$root
cudnn=
if [ "$python_version" = 3.7 ]; then
    echo "I Using Python 3.7 and TensorFlow 1.15: $reason."
elif cards=$(kinds_of_card) && [ -n "$cards" ]; then
    echo "I Using Python $python_version and TensorFlow 2 with its CUDA libraries: $reason."
    project="${root}[gpu]"
    if echo "$cards" | grep -q before-turing; then
        cudnn="nvidia-cudnn-cu12<9.11"
        echo "I Keeping to $cudnn, since later releases have no code for cards before Turing."
    fi
else
    echo "I Using Python $python_version and TensorFlow 2: $reason."
fi

# An environment holds absolute paths, so it does not outlive a move of the checkout or of its Python.
if [ "$(cat "$environment/finished" 2>/dev/null)" != "$root" ] || [ ! -x "$python" ]; then
    "$base_python" -m venv --clear "$environment"
fi
install "pip>=22"
install --editable "$project" ${cudnn:+"$cudnn"}
