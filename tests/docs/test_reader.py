"""The manual's tests fail when a page shows something that its command does not print."""

import pytest

from tests.support.manual import matches, steps
from tests.support.projects import TinyProject
from tests.support.reader import Reader

PAGE = """
```toml
# notes/a.toml
answer = 42
```

```console
$ grep answer \\
    notes/a.toml
answer = 42
$ grep question notes/a.toml
$ echo $?
1
```
"""


def follow(text, folder):
    (folder / "page.md").write_text(text)
    reader = Reader(TinyProject(folder))
    return [reader.follows(step) for step in steps(folder / "page.md")]


def test_a_true_page_is_followed_to_its_end(tmp_path):
    assert len(follow(PAGE, tmp_path)) == 3


@pytest.mark.parametrize(
    ("true", "false"), [("42\n$", "41\n$"), ("answer = 42\n$", "$"), ("$ echo $?\n1\n", "")]
)
def test_wrong_output_missing_output_and_a_wrong_exit_code_fail(true, false, tmp_path):
    with pytest.raises(AssertionError, match="grep"):
        follow(PAGE.replace(true, false), tmp_path)


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("took ... s\n", "took 1.5 s\n", True),
        ("took ... s\n", "took 1\n2 s\n", False),
        ("a\n...\nz\n", "a\nb\nc\nz\n", True),
        ("a\n...\nz\n", "a\nz\n", True),
        ("a\n...\nz\n", "z\na\n", False),
        ("a\n", "a\nb\n", False),
        ("1.0\n", "100\n", False),
    ],
)
def test_only_dots_stand_for_other_text(shown, printed, same):
    assert matches(shown, printed) is same
