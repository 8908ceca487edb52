"""The cluster scripts and the plugin, on a one-node SLURM that the test starts: `make cluster`, as root.

Needs slurmctld, slurmd, slurm-client and munge.
"""

import getpass
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import ROOT, add_phantom, run, tables

pytestmark = pytest.mark.slow

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="module")
def slurm(public_dir):
    """The environment in which SLURM's commands reach the test's own daemons."""
    (folder := public_dir / "slurm").mkdir()
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, user=getpass.getuser(), folder=folder))
    environment = {
        "SLURM_CONF": str(folder / "slurm.conf"),
        "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin",
    }
    run("mungekey", "--keyfile", folder / "key", prefix=[], env=environment)
    files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed", "log")]
    munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files]
    with ExitStack() as daemons:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = daemons.enter_context(subprocess.Popen(command, env=environment))
            daemons.callback(daemon.terminate)
            time.sleep(2)
        yield environment


def test_the_array_scripts_give_the_local_result(slurm, study, local_tables, public_dir):
    (bids_dir, options), output_dir = study, public_dir / "arrays"
    arguments = [bids_dir, output_dir, *options["participant"], "--", *options["group"]]
    sizes = {"PARTICIPANT_TASKS": "3", "GROUP_TASKS": "2"}
    last = run(*arguments, prefix=[ROOT / "cluster" / "submit.sh"], env=slurm | sizes, cwd=public_dir).stdout
    waiting = ["--wait", "--kill-on-invalid-dep=yes", f"--dependency=afterok:{last.strip()}", "--wrap=true"]
    run("sbatch", *waiting, prefix=[], env=slurm, cwd=public_dir, timeout=1200)
    assert tables(output_dir) == local_tables


@pytest.fixture
def plugin(public_dir):
    (public_dir / "plugin.yml").write_text("plugin: SLURM\nplugin_args: {sbatch_args: --time=10}\n")
    return ["--use-plugin", public_dir / "plugin.yml"]


def test_the_plugin_gives_the_local_result(slurm, study, local_tables, public_dir, plugin):
    (bids_dir, options), output_dir = study, public_dir / "plugin"
    for level in options:
        run(bids_dir, output_dir, level, *options[level], *plugin, env=slurm)
    assert tables(output_dir) == local_tables


def test_a_failed_job_of_the_plugin_fails_the_command(slurm, bids_dir, tmp_path, plugin):
    scan = add_phantom(bids_dir, "01")
    scan.write_bytes(scan.read_bytes()[:2000])
    finished = run(bids_dir, tmp_path / "out", "participant", *plugin, env=slurm, check=False)
    assert finished.returncode == 1
    assert scan.name in finished.stderr
