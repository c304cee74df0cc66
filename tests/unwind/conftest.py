import functools
import shutil
import subprocess

import pytest

from tests.support import WORKLOADS, require


@pytest.fixture(autouse=True)
def no_build_id_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def compile_for(tmp_path_factory):
    """Compile a workload for a machine as a distribution would, once for each flags."""

    @functools.cache
    def compile_program(triplet, source, *flags):
        compiler = f"{triplet}-gcc"
        require(shutil.which(compiler), f"{compiler} is not installed: run `make setup`")
        program = tmp_path_factory.mktemp("build") / source.removesuffix(".c")
        subprocess.run([compiler, "-O2", *flags, WORKLOADS / source, "-o", program], check=True)
        return program

    return compile_program
