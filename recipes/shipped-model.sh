#!/usr/bin/env bash
# Rebuilds all four networks on Debian 12, on a GPU if there is one.
# Run the script again to resume.
# Usage: recipes/shipped-model.sh WORK ESC10 [more options for acd train]
set -euo pipefail
[ $# -ge 2 ] || { sed -n 's/^# Usage/usage/p' "$0" >&2; exit 2; }
here=$(dirname "$0")
python "$here/corpus.py" "$1" "$2"
# The scorer is about to learn from this very descriptor, so there is nothing for a calibration to correct.
acd train "$1/audio" --work "$1/run" --out "$here/../acd_core/models/descriptor.onnx" \
  --steps 12800 --batch 64 --queries 0 --seed 0 "${@:3}"
python "$here/judge.py" "$1/run"
