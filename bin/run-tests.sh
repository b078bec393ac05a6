#!/bin/sh
# Sets everything up, then runs the tests. Arguments go to pytest; PYTHON=... picks the Python, and with it the stack.
set -eu
root=$(CDPATH='' cd -P -- "$(dirname -- "$0")/.." && pwd -P)
# shellcheck source=bin/environment.sh
. "$root/bin/environment.sh"

install --editable "${root}[test]"
if [ "$python_version" = 3.7 ]; then
    install deepspeech==0.9.3 # the real client, for the export tests
fi

cd "$root"
exec "$python" -m pytest -n 2 "$@"
