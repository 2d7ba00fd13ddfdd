from tests.support.manual import TUTORIAL, steps
from tests.support.projects import TinyProject
from tests.support.reader import Reader
from tests.support.scenes import install_without_dependencies


def test_the_tutorial_leads_from_an_empty_folder_to_a_stable_release(tmp_path):
    reader = Reader(TinyProject(tmp_path / "empty"))
    reader.project.root.mkdir()
    reader.swaps = {"shiptank nightly": "shiptank nightly --date 2026-12-25"}
    install_without_dependencies(reader)

    for step in steps(TUTORIAL):
        reader.follows(step)

    assert "HardSigmoid" not in (tmp_path / "site/modelprep.py").read_text()
    (metadata,) = (tmp_path / "site").glob("modelprep-*/METADATA")
    assert "iree-base-runtime==3.14.0" in metadata.read_text()
