#!/bin/sh
# Build the wheel, install it outside the checkout, and record a program with it.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$checkout/.venv/bin/python" -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
"$checkout/.venv/bin/python" -m venv venv
# With the oldest protobuf that is declared, to show that the generated code imports there.
floor=$(sed -n 's/.*"protobuf>=\([0-9.]*\)".*/\1/p' "$checkout/pyproject.toml")
venv/bin/pip install --quiet dist/*.whl "protobuf==$floor"

cc -O1 -fno-omit-frame-pointer "$checkout/tests/workloads/duty.c" -o duty
venv/bin/perfboard record -o run -- ./duty 5 | tee summary
grep -q ' heavy ' summary
test -s run/report.html
# The page, where there is no Node: only perf, and what it runs, are on the path.
mkdir tools
for name in perf cat true; do ln -s "$(which $name)" tools; done
PATH=$work/tools venv/bin/python "$checkout/scripts/check_ui.py" venv/bin/perfboard './duty 5' heavy
venv/bin/perfboard service install --help >/dev/null
test -s "$(venv/bin/python -m perfboard.markers)/perfboard.h"
echo "The wheel works, with protobuf $floor."
