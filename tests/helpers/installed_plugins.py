"""Makes a plugin look installed, without the time that pip takes."""

import os


def install_plugin(site, name, source, monkeypatch):
    """Write the module `name` and its entry point to the folder `site`, where this process then finds them.

    Return an environment in which other processes find them too.
    """
    metadata = site / f"{name}-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[acd]\n{name} = {name}\n")
    (site / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(site)
    return os.environ | {"PYTHONPATH": str(site)}
