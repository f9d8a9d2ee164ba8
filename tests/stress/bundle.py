"""Runs a GPU bundle as an offline host would: in a minimal Debian root, with no network."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from harness import ROOT

MINIMAL = ROOT / "build-bundle" / "root"  # It is kept for the next run.
PACKAGES = ["torch==2.11.0", "transformers==5.17.*", "msgpack", "psutil", "PyYAML", "pytest"]
ENTER = """
mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && ip link set lo up &&
exec chroot "$0" env -i PATH=/opt/python/bin:/usr/bin:/bin HOME=/root LANG=C.UTF-8 sh -ec "$1"
"""
SCRIPT = """
mkdir '/srv/another place' && cd '/srv/another place' && tar -xzf /srv/bundle.tar.gz
./run --help > /dev/null
for file in bin/sluice bin/sluice-engine bin/tensor-tests bin/probe bin/libfaults.so; do
  if ldd -r $file 2>&1 | grep 'not found\\|undefined symbol'; then exit 1; fi
done
bin/sluice doctor | grep '^ok *CUDA'
./run --device cpu --logs /srv/logs/cpu
./run --device strict --logs /srv/logs/strict
"""


def make_root(python):
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian"]
    mirror, release = subprocess.check_output(query, text=True).split()[:2]
    shutil.rmtree(MINIMAL, ignore_errors=True)
    MINIMAL.mkdir(parents=True)
    subprocess.run(["debootstrap", "--variant=minbase", release, MINIMAL, mirror], check=True)
    shutil.copytree(python, MINIMAL / "opt" / "python", symlinks=True)
    install = [ROOT / ".deps/uv/bin/uv", "pip", "install", "--no-config", "--compile-bytecode"]
    subprocess.run([*install, f"--python={MINIMAL}/opt/python/bin/python3", *PACKAGES], check=True)
    (MINIMAL / "made").touch()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="the folder of a Python 3.12 that can be moved")
    python = parser.parse_args().python
    if not (MINIMAL / "made").exists():
        make_root(python)
    shutil.rmtree(MINIMAL / "srv")
    (MINIMAL / "srv").mkdir()
    subprocess.run([ROOT / "scripts/gpu-bundle", MINIMAL / "srv/bundle.tar.gz"], check=True)
    isolated = ["unshare", "--net", "--mount", "--pid", "--fork", "sh", "-c", ENTER]
    sys.exit(subprocess.call([*isolated, MINIMAL, SCRIPT]))


if __name__ == "__main__":
    main()
