"""The parts of asv and its runner that rlperf uses and that are not public. A new release may change them."""

import inspect
import subprocess
import sys
import tomllib

import pytest
from asv import runner
from asv_runner import _aux, discovery, run, setup_cache
from asv_runner.benchmarks import _base, time

from rlperf.builds import SUPPORTED, patches
from tests.support.repos import ROOT

RUN = (
    "benchmarks env results show_stderr quick profile extra_params record_samples append_samples run_rounds "
    "launch_method"
)
PATCHED = {
    "Environment.create": "self",
    "Environment.install_project": "self conf repo commit_hash",
    "Log._message": "self routine message reserve_space color continued",
    "Publish.run": "conf range_spec pull",
    "Machine.load": "interactive force_interactive _path machine_name use_defaults kwargs",
    "Machine.get_unique_machine_name": "",
    "Benchmarks._disc_benchmarks": "conf repo environments commit_hashes check",
    "run.iter_results_for_machine_and_hash": "results machine_name commit",
    "run.run_benchmarks": RUN,
    "find.run_benchmarks": RUN,
    "run.skip_benchmarks": "benchmarks env results",
    "Results.save": "self result_dir",
    "Results.load": "path machine_name",
    "Results.load_data": "self result_dir",
    "util.write_json": "path data api_version compact",
    "Compare.print_table": "conf hash_1 hash_2 factor split resultset_1 resultset_2 machine only_changed "
    "sort use_stats env_names commit_names",
    "compare._is_result_better": "a b a_ss b_ss factor use_stats",
    "Publish.iter_results": "conf repo range_spec",
}
CALLED = {
    runner._combine_profile_data: "datasets",
    runner.log_benchmark_result: "results benchmark show_stderr",
    _aux.set_cpu_affinity_from_params: "extra_params",
    discovery.disc_benchmarks: "root ignore_import_errors",
    discovery.get_benchmark_from_name: "root name extra_params",
    discovery.update_sys_path: "root",
    run._run: "args",
    setup_cache._setup_cache: "args",
    _base._get_first_attr: "sources name default ignore_case",
    _base._repr_no_address: "obj",
    _base.Benchmark.do_profile: "self filename",
    _base.Benchmark.set_param_idx: "self param_idx",
    time.TimeBenchmark._get_timer: "self param",
}


def parameters(function):
    return " ".join(inspect.signature(function).parameters)


def test_each_patched_function_has_the_signature_that_its_patch_expects():
    found = {
        f"{owner.__name__.rpartition('.')[2]}.{name}": parameters(getattr(owner, name))
        for group in patches.PATCHES.values()
        for owner, name, _ in group
    }
    commands = {name: found.pop(name) for name in list(found) if name.endswith(".run_from_conf_args")}
    assert found == PATCHED
    assert len(commands) > 10 and all(text.startswith("conf args") for text in commands.values())


def test_each_private_function_has_the_signature_that_it_is_called_with():
    assert {function: parameters(function) for function in CALLED} == CALLED


@pytest.mark.parametrize("package", SUPPORTED)
def test_another_version_is_refused(package):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert package + SUPPORTED[package] in dependencies
    program = f"""
from importlib import metadata
import asv
version = metadata.version
metadata.version = lambda name: "9.0" if name == {package!r} else version(name)
import rlperf.builds
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"does not work with {package} 9.0" in done.stderr
