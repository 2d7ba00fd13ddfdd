import pytest

from release.checkout.requirements_files import with_requirements_files
from release.checkout.settings import Settings
from tank.system.errors import InputError

pytestmark = pytest.mark.fast


def backend_with(root, content):
    (root / "requirements").mkdir(exist_ok=True)
    (root / "requirements/pinned.txt").write_bytes(content)
    table = {"backends": {"b": {"requires": ["-r requirements/pinned.txt", "onnx"]}}}
    return with_requirements_files(Settings.parse(table, "shiptank.toml"), root).backends["b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_its_requirements_its_links_and_pre(tmp_path, encoding):
    (tmp_path / "requirements/wheels").mkdir(parents=True)
    (tmp_path / "requirements/base.txt").write_text("numpy<3  # why\n-f wheels\n")
    text = (
        "# Pinned.\r\n--pre\r\n--find-links https://example.org/links.html#top\r\n-r base.txt\r\n"
        "\r\niree-base-compiler \\\r\n  ==3.9.0rc1 ; python_version >= '3.10'\r\n"
    )

    backend = backend_with(tmp_path, text.encode(encoding))

    pinned = "iree-base-compiler ==3.9.0rc1 ; python_version >= '3.10'"
    assert backend.requires == ("numpy<3", pinned, "onnx")
    assert backend.find_links == ("https://example.org/links.html#top", "requirements/wheels")
    assert backend.pre and backend.builds


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a\nnumpy=2", 'pinned.txt, line 2: .*"numpy=2", which is not a valid requirement'),
        ("--index-url https://example.org", "line 1: shiptank takes no index"),
        ("-e .", "line 1: -e is not supported"),
        ("\na==1 \\\n --hash=sha256:00", "line 2: --hash is not supported"),
        ("-r pinned.txt", "includes itself"),
        ("-r absent.txt", "absent.txt does not exist"),
        ("-f https://me:secret@example.org", "holds a password"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_line(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        backend_with(tmp_path, text.encode())
