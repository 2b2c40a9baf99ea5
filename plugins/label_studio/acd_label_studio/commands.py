"""The `acd label` commands. Each imports the heavy parts only when it runs, so that `--help` is quick."""

import json
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import acd_core
from acd_core import InputError, UsageError
from acd_core.cli.options import Db, Jobs, needing
from acd_core.decoding import decoder_process
from acd_learning.selection import DEFAULT_ORDER, Order

label = Typer(help="Have people judge pairs in Label Studio, and learn from it.", no_args_is_help=True)

DEFAULT_WORK = Path("labelling")
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 9090
Work = Annotated[
    Path, Option(metavar="DIR", help="The folder for the project's clips, labels and model.", file_okay=False)
]
Token = Annotated[
    str | None, Option(envvar="LABEL_STUDIO_API_KEY", help="A personal access token, or a legacy one.", metavar="TEXT")
]
Url = Annotated[
    str | None,
    Option(envvar="LABEL_STUDIO_URL", help="The address of Label Studio.", show_default="http://localhost:8080"),
]
Host = Annotated[str, Option(help="The address that the backend listens on.")]
Password = Annotated[
    str | None,
    Option(
        envvar="ACD_LABEL_PASSWORD", help="The backend's password. Any host but loopback needs one.", metavar="TEXT"
    ),
]


@label.command()
def setup(
    queries: Annotated[
        list[Path] | None,
        Argument(metavar="QUERY...", help="Files and folders to match against the library.", readable=False),
    ] = None,
    db: Db = None,
    pairs: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Pairs to judge: CSV or JSON Lines with query and reference.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    url: Url = None,
    token: Token = None,
    work: Work = DEFAULT_WORK,
    order: Annotated[Order | None, Option(help="Which pairs come first.", show_default=DEFAULT_ORDER.value)] = None,
    limit: Annotated[int, Option(min=1, help="Import at most this many pairs, the most useful first.")] = 1000,
    title: Annotated[str, Option(help="The title of the project.")] = "acd pairs",
    host: Host = DEFAULT_HOST,
    port: Annotated[int, Option(min=1, max=65_535, help="The port that the backend listens on.")] = DEFAULT_PORT,
    backend_url: Annotated[
        str | None,
        Option(help="The address at which Label Studio finds the backend.", show_default="from --host and --port"),
    ] = None,
    password: Password = None,
    jobs: Jobs = None,
) -> None:
    """Create the project, its storage and its backend connection, and import pairs. Run it again to add more."""
    from acd_core.cli import console

    with needing("label", "labelling"):
        from acd_label_studio import choosing, connecting, loop
        from acd_label_studio.client import DEFAULT_URL, LabelStudioClient
        from acd_label_studio.workspace import Workspace
    if not queries and not pairs:
        raise UsageError("name some queries to match against the library, or pass --pairs")
    workspace = Workspace(work)
    if workspace.is_set_up and url and url.rstrip("/") != workspace.settings().url:
        raise UsageError(f"{work} belongs to {workspace.settings().url}: choose a new folder with --work")
    studio = LabelStudioClient(workspace.settings().url if workspace.is_set_up else url or DEFAULT_URL, token)
    opened = acd_core.Library(db, create=False, jobs=jobs) if queries or db else acd_core.Library.temporary()
    with opened as library, console.counted() as tally:
        connecting.adopt_model(workspace, library.model())
        if not workspace.is_set_up:
            backend = connecting.Backend(host, port, backend_url, password)
            connecting.connect(workspace, studio, title, order or DEFAULT_ORDER, backend)
        elif order:
            loop.reorder(workspace, studio, order)
        found = chain(
            choosing.search(library, queries or (), tally),
            choosing.listed(pairs, workspace.current_model(), tally) if pairs else (),
        )
        n_added = loop.add_pairs(workspace, studio, found, limit, tally)
        console.say(f"Added {console.count(n_added, 'pair')} to {studio.url}/projects/{workspace.settings().project}")
        console.say(f"Keep `acd label serve --work {work}` running while people label")


@label.command()
def serve(
    work: Work = DEFAULT_WORK,
    host: Annotated[str | None, Option(help="The address to listen on.", show_default="as set up")] = None,
    port: Annotated[
        int | None, Option(min=1, max=65_535, help="The port to listen on.", show_default="as set up")
    ] = None,
    password: Password = None,
    token: Token = None,
) -> None:
    """Run the backend, for pre-annotations and the Train button."""
    from acd_core.cli import console

    with needing("label", "labelling"):
        from acd_label_studio import backend
        from acd_label_studio.workspace import Workspace
    workspace = Workspace(work)
    settings = workspace.settings()
    host = host or settings.host
    port = port or settings.port
    with backend.listen(host, port, password) as bound:
        # The decoder and the engine are loaded now, so that the first prediction does not have to wait for them.
        decoder_process.prepare()
        with acd_core.Library.temporary():
            pass
        console.say(f"Serving {work} on {host}, port {port}")
        backend.server(backend.make_app(workspace, password=password, token=token)).run([bound])


@label.command()
def pull(
    work: Work = DEFAULT_WORK,
    token: Token = None,
    export: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Read this JSON export instead of calling Label Studio.", exists=True, dir_okay=False
        ),
    ] = None,
) -> None:
    """Write people's answers to labels.csv, for `acd dataset build`, `acd score` and `acd train`."""
    from acd_core.cli import console

    with needing("label", "labelling"):
        from acd_label_studio import labels
        from acd_label_studio.client import LabelStudioClient
        from acd_label_studio.workspace import Workspace
    workspace = Workspace(work)
    settings = workspace.settings()
    try:
        tasks = (
            json.loads(export.read_bytes())
            if export
            else LabelStudioClient(settings.url, token).export(settings.project)
        )
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{export or 'the answer'} is not Label Studio's full JSON export") from error
    pulled = labels.read(tasks, workspace)
    pulled.save(workspace)
    for line in (*pulled.summary(), f"Wrote {workspace.labels}"):
        console.say(line)


@label.command()
def refit(work: Work = DEFAULT_WORK, token: Token = None) -> None:
    """Pull the labels, and refit the calibration and the easy/hard boundary, as the Train button does."""
    from acd_core.cli import console

    with needing("label", "labelling"):
        from acd_label_studio import loop
        from acd_label_studio.client import LabelStudioClient
        from acd_label_studio.workspace import Workspace
    workspace = Workspace(work)
    for line in loop.learn(workspace, LabelStudioClient(workspace.settings().url, token)):
        console.say(line)
