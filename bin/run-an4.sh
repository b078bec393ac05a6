#!/bin/sh
# From a folder with train.csv, dev.csv and test.csv, in any language, to a model, a tuned scorer, reports and exports.
# Further arguments go to the trainer. OUTPUT=... names the folder to write, and PYTHON=... picks the stack.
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
mkdir -p "$output"
echo "I Writing to $output"
tool=$environment/bin/deepspeech-training

alphabet=$data/alphabet.txt
if [ ! -f "$alphabet" ]; then
    alphabet=$output/alphabet.txt
    # A few unusable clips fail the check, but are the trainer's to skip.
    "$tool" check "$data/train.csv" --write_alphabet "$alphabet" --force || [ -s "$alphabet" ]
fi
"$tool" scorer --text "$data/train.csv" --alphabet_config_path "$alphabet" --output "$output/untuned.scorer"

"$tool" train --recipe small-data --alphabet_config_path "$alphabet" \
    --train_files "$data/train.csv" --dev_files "$data/dev.csv" --test_files "$data/test.csv" \
    --checkpoint_dir "$output/checkpoints" --summary_dir "$output/summaries" --resume --test_batch_size 16 \
    --test_html_file "$output/test-without-scorer.html" --test_output_file "$output/test-without-scorer.json" \
    "$@"

"$tool" tune --checkpoint_dir "$output/checkpoints" --dev_files "$data/dev.csv" --test_batch_size 16 \
    --scorer_path "$output/untuned.scorer" --write_scorer
mv "$output/untuned.scorer" "$output/lm.scorer"

"$tool" train --checkpoint_dir "$output/checkpoints" --test_files "$data/test.csv" --test_batch_size 16 \
    --scorer_path "$output/lm.scorer" \
    --test_html_file "$output/test-with-scorer.html" --test_output_file "$output/test-with-scorer.json" \
    --export_dir "$output/model" --export_format pbmm,tflite

echo "I The reports are test-without-scorer.html and test-with-scorer.html in $output. In the stock client:"
echo "I     deepspeech --model '$output/model/output_graph.pbmm' --scorer '$output/lm.scorer' --audio CLIP.wav"
