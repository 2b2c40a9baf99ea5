"""Shows one folder through a second mount, as containers and network shares do."""

import subprocess

import pytest

# Each of these shell commands makes the folder `music` appear as `view` too.
OVERLAY = "mkdir -p lower work view && mount -t overlay overlay -o lowerdir=lower,upperdir=music,workdir=work view"
BIND = "mkdir -p view && mount --bind music view"


def mounted(mount, folder, *command, **options):
    """Run `command` in `folder`, with a mount that only that command sees. Skip the test if mounts are not allowed."""
    script = ["unshare", "-rm", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    try:
        subprocess.run([*script, "true"], cwd=folder, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("mounts are not permitted here")
    return subprocess.run([*script, *command], cwd=folder, capture_output=True, text=True, check=False, **options)
