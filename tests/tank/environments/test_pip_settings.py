import pytest

from tank.environments.pip_settings import forbids_index, uv_variables
from tank.system.errors import InputError
from tests.support.saving import saved

PLAIN = (
    "# Zoë's\n[global]\nindex-url = https://index.invalid/simple\ntimeout = 9.5\nno-index = true\n"
)


@pytest.mark.parametrize(
    "data",
    [
        saved(PLAIN, ("utf-8 with its mark", "\r")),
        saved(PLAIN, ("utf-16", "\r\n")),
        saved(PLAIN, ("cp1252", "\r\n")),
        PLAIN.replace("9.5", '"9,5"').replace("simple", "simple  # ours").encode(),
        PLAIN.replace(" = ", "\xa0=\xa0").replace("true", "TRUE ").encode(),
        PLAIN.replace("Zoë's", "Привет").encode("cp1251"),
    ],
    ids=range(6),
)
def test_the_index_is_the_same_however_the_file_was_saved(tmp_path, data):
    (file := tmp_path / "pip.conf").write_bytes(data)
    environ = {"PIP_CONFIG_FILE": str(file)}

    found = uv_variables(environ)

    assert (found["UV_INDEX_URL"], found["UV_HTTP_TIMEOUT"]) == (
        "https://index.invalid/simple",
        "9",
    )
    assert forbids_index(environ)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("index-url = https://me:hunter2@index.invalid\n", "line 1"),
        ("[global]\n\nindex-url hunter2\n", "line 3"),
        ("[global]\n[\0g\0", "not UTF-8"),
        ("#" * 70_000, "limit of 64 KiB"),
    ],
    ids=range(4),
)
def test_a_broken_file_is_refused_and_never_means_the_public_index(tmp_path, text, said):
    (file := tmp_path / "pip.conf").write_text(text)

    with pytest.raises(InputError, match=f"pip.conf.*{said}") as raised:
        uv_variables({"PIP_CONFIG_FILE": str(file)})

    assert "hunter2" not in str(raised.value)
