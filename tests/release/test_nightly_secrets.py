"""A night that is shown secrets keeps them out of all that it prints, stores and publishes."""

from tank.system.files import files_under
from tests.support.projects import PLAIN_SETTINGS, PUBLISH_TO_FOLDER, TinyProject

LEAKING_CHECK = '''
[[checks]]
name = "leak"
advisory = true
run = """
echo "$MIRROR_APIKEY $MIRROR_PASS"
echo "$DEPLOY_KEY" | sed 's/^/> /'
echo "https://host.invalid/x?private_token=$A&api_key=$B http://$C@host.invalid"
exit 1
"""
'''
VARIABLES = {
    "MIRROR_APIKEY": "hunter-0001",
    "MIRROR_PASS": "hunter-0002",
    "DEPLOY_KEY": "hunter-0003\nhunter-0004\n",
    "A": "hunter-0005",
    "B": "hunter-0006",
    "C": "hunter-0007",
}


def test_no_secret_reaches_a_log_the_history_or_a_release(tmp_path):
    project = TinyProject.plain(tmp_path, PLAIN_SETTINGS + LEAKING_CHECK + PUBLISH_TO_FOLDER)
    project.commit({"news.txt": "news"}, f"Log in with hunter-0002 or github_pat_hunter{'0' * 30}")

    outcome = project.shiptank("nightly", env=VARIABLES)

    files = [*files_under(project.root / ".shiptank").values()]
    files += files_under(project.published).values()
    assert [path for path in files if b"hunter" in path.read_bytes()] == []
    assert "hunter" not in outcome.text
    assert any(b"private_token=***" in path.read_bytes() for path in files)
    assert "Log in with" in next(project.published.rglob("notes.md")).read_text()
