import onnx
import pytest

from acd_core import Library
from acd_core.cli import make_app
from acd_core.cli.demo_music import compose
from acd_core.neural.model import shipped_model
from tests.helpers.programs import Result
from tests.helpers.sounds import write


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_label_studio.py", "test_training.py"))


@pytest.fixture(scope="session")
def tunes():
    return [compose(100 + number, 40) for number in range(4)]


@pytest.fixture(scope="session")
def music(tmp_path_factory, tunes):
    """A folder of three tunes, not to be changed. The fourth tune is left out, as a stranger."""
    folder = tmp_path_factory.mktemp("music").resolve()
    for number in range(3):
        write(folder / f"tune{number}.flac", tunes[number])
    return folder


@pytest.fixture(scope="session")
def library(tmp_path_factory, music):
    """A library of `music`, not to be changed."""
    with Library(tmp_path_factory.mktemp("library")) as library:
        library.add(music)
        yield library


@pytest.fixture
def empty(tmp_path):
    with Library(tmp_path / "db", jobs=1) as library:
        yield library


@pytest.fixture
def other_model(tmp_path):
    model = onnx.load_from_string(shipped_model())
    model.doc_string = "another release"
    onnx.save(model, tmp_path / "other.onnx")
    return tmp_path / "other.onnx"


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A wav2vec 2.0 with random weights."""
    import transformers

    transformers.set_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    convolutions = {
        "conv_dim": [32, 32],
        "conv_kernel": [80, 16],
        "conv_stride": [40, 16],
        "num_conv_pos_embeddings": 8,
    }
    folder = tmp_path_factory.mktemp("encoder")
    transformers.Wav2Vec2Model(
        transformers.Wav2Vec2Config(**sizes, **convolutions, feat_extract_norm="layer", conv_bias=True)
    ).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


@pytest.fixture
def inside(capsys):
    """Run `acd` in this process, which spares it the import of torch. Errors are raised."""

    def run(*arguments):
        capsys.readouterr()
        status = make_app()(list(map(str, arguments)), standalone_mode=False)
        return Result(status or 0, *capsys.readouterr())

    return run


@pytest.fixture
def bare(tmp_path):
    """An empty beets library."""
    from tests.helpers.beet_command import Beets

    (tmp_path / "home").mkdir()
    return Beets(tmp_path / "home")
