"""Coverage-guided fuzzing of tables, expressions, ARM code and stacks.

pip install atheris && python -m tests.unwind.fuzz -max_total_time=300 -timeout=20
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["perfboard_converters"]):
    import perfboard_converters.unwind.arm_code
    import perfboard_converters.unwind.exidx  # noqa: F401 (both are otherwise imported late)
    from tests.support import WORKLOADS
    from tests.unwind.damage import BUILDS, Subject, run_expression
    from tests.unwind.processes import MACHINES


def build(triplet, *flags):
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "program"), WORKLOADS / "odd_frames.c"
        subprocess.run([f"{triplet}-gcc", "-O2", *flags, source, "-o", program], check=True)
        return Subject(MACHINES[triplet], program.read_bytes())


def try_input(data):
    numbers = atheris.FuzzedDataProvider(data)
    run_expression(data[:24], 8)
    subject = numbers.PickValueInList(SUBJECTS)
    subject.unwind(lambda limit: numbers.ConsumeIntInRange(0, limit - 1))


if __name__ == "__main__":
    SUBJECTS = [build(*each) for each in BUILDS.values()]
    atheris.Setup([*sys.argv, "-len_control=0", "-max_len=400"], try_input)
    atheris.Fuzz()
