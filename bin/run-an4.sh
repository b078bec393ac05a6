#!/bin/sh
# `deepspeech-training build` for a small vocabulary, from a checkout: the recipe small-data and a closed scorer.
# DATA has train.csv, dev.csv and test.csv, and further arguments go to the command.
# OUTPUT=... names the folder to write, and PYTHON=... picks the stack.
# Run it again to go on after an interruption.
set -eu
root=$(CDPATH='' cd -P -- "$(dirname -- "$0")/.." && pwd -P)

usage="usage: [OUTPUT=FOLDER] $0 DATA [TRAINER FLAGS]    (DATA has train.csv, dev.csv and test.csv)"
case ${1:-} in
    -h | --help) echo "$usage" && exit 0 ;;
    "" | -*) echo "E $usage" >&2 && exit 1 ;;
esac
for name in train dev test; do
    [ -f "$1/$name.csv" ] || { printf 'E There is no %s.\nE %s\n' "$1/$name.csv" "$usage" >&2 && exit 1; }
done
data=$(CDPATH='' cd -P -- "$1" && pwd -P)
shift

# TensorFlow 2 trains faster, so any Python that can run it comes first.
for candidate in python3 python3.13 python3.12 python3.11 python3.10 \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.1?.*/bin/python; do
    if [ -z "${PYTHON:-}" ] && "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
        PYTHON=$candidate
    fi
done
# shellcheck source=bin/environment.sh
. "$root/bin/environment.sh"

# The checksum keeps two corpora in folders of one name from resuming each other's runs.
checksum=$(echo "$data" | cksum)
output=${OUTPUT:-${XDG_DATA_HOME:-$HOME/.local/share}/deepspeech/${data##*/}-${checksum%% *}}
output=$("$python" -c 'import os, sys; print(os.path.realpath(sys.argv[1]))' "$output")
case $output/ in
    "$data"/*) fail "The output folder $output is in $data, which is only read. Name another with OUTPUT=." ;;
esac

# The sets are named, so that no other manifest in the folder takes their place.
exec "$environment/bin/deepspeech-training" build "$data" "$output" --recipe small-data --log_level 1 \
    --train_files "$data/train.csv" --dev_files "$data/dev.csv" --test_files "$data/test.csv" \
    --noopen_vocabulary --nocorpus_text --export_format pbmm,tflite "$@"
