"""Repositories, commits and tags."""

from tests.support.fake_github.server import RefusedError, Reply, route

REPO = "/repos/{owner}/{repo}"


@route("GET", REPO)
def get_repository(request, owner, repo):
    found = request.repository(owner, repo)
    # An Actions token is shown no rights here, whatever it may do.
    rights = {"admin": False, "push": False, "pull": False}
    return Reply(200, {"full_name": found.name, "private": found.private, "permissions": rights})


@route("GET", REPO + "/git/commits/{commit_sha}")
def get_commit(request, owner, repo, commit_sha):
    if commit_sha not in request.repository(owner, repo).commits:
        raise RefusedError(404, "Not Found")
    return Reply(200, {"sha": commit_sha})


@route("GET", REPO + "/git/ref/{ref}")
def get_ref(request, owner, repo, ref):
    found = request.repository(owner, repo)
    if (sha := found.tags.get(ref.removeprefix("tags/"))) is None:
        raise RefusedError(404, "Not Found")
    kind = "tag" if sha in found.annotated else "commit"
    return Reply(200, {"ref": f"refs/{ref}", "object": {"type": kind, "sha": sha}})


@route("GET", REPO + "/git/tags/{tag_sha}")
def get_tag(request, owner, repo, tag_sha):
    commit = request.repository(owner, repo).annotated[tag_sha]
    return Reply(200, {"sha": tag_sha, "object": {"type": "commit", "sha": commit}})
