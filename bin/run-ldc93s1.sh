#!/bin/sh
# Sets everything up, trains a small model on one clip until it knows it by heart, and tests it on that clip.
# Arguments go to the trainer; PYTHON=... picks the Python, and with it the stack.
set -eu
root=$(CDPATH='' cd -P -- "$(dirname -- "$0")/.." && pwd -P)
# shellcheck source=bin/environment.sh
. "$root/bin/environment.sh"

if [ -f "$root/data/ldc93s1/LDC93S1.wav" ]; then
    manifest=$root/data/smoke/recorded.csv
    echo "I Using the LDC93S1 recording in data/ldc93s1."
else
    manifest=$root/data/smoke/synthesised.csv
    echo "I Using a bundled, synthesised clip of LDC93S1's sentence. For the real recording:"
    echo "I     cd '$root' && .venv-$python_version/bin/python bin/import_ldc93s1.py data/ldc93s1"
fi

if [ -d "${COMPUTE_KEEP_DIR:-}" ]; then
    checkpoint_dir=$COMPUTE_KEEP_DIR
else
    checkpoint_dir=${XDG_DATA_HOME:-$HOME/.local/share}/deepspeech/ldc93s1
fi

# One clip cannot occupy a second card.
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-0}"

# Every run starts from fresh weights, so that it proves the same thing whatever ran before. With layer norm the clip
# is learnt in half the epochs.
exec "$python" -u "$root/DeepSpeech.py" \
    --train_files "$manifest" --test_files "$manifest" \
    --checkpoint_dir "$checkpoint_dir" --load_train init \
    --n_hidden 100 --layer_norm --learning_rate 0.003 --epochs 120 --noshow_progressbar \
    "$@"
