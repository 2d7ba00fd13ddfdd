"""Comments on pull requests, gists, and the token's user."""

from tests.support.fake_github.repositories import REPO
from tests.support.fake_github.server import RefusedError, Reply, route

THREAD = REPO + "/issues/{issue_number}/comments"
COMMENT = REPO + "/issues/comments/{comment_id}"
BODY_LIMIT = 65_536


def add_comment(hub, name, number, login, body):
    id_ = next(hub.ids)
    user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
    url = f"{hub.files_url}/{name}/pull/{number}#issuecomment-{id_}"
    comment = {"id": id_, "user": user, "body": body, "html_url": url}
    hub.repositories[name].threads[number].append(comment)
    return comment


def _refuse_apps(request):
    if request.hub.login.endswith("[bot]"):
        raise RefusedError(403, "Resource not accessible by integration")


def _body(request):
    if len(body := request.json["body"]) > BODY_LIMIT:
        error = {"resource": "IssueComment", "code": "unprocessable", "field": "body"}
        raise RefusedError(422, "Validation Failed", **error)
    return body


def _thread(request, owner, repo, number):
    if (thread := request.repository(owner, repo).threads.get(int(number))) is None:
        raise RefusedError(404, "Not Found")
    return thread


def _comment(request, owner, repo, comment_id):
    """As on GitHub, whoever may write to the repository may change anyone's comment."""
    for thread in request.repository(owner, repo).threads.values():
        for comment in thread:
            if comment["id"] == int(comment_id):
                return thread, comment
    raise RefusedError(404, "Not Found")


@route("GET", "/user")
def get_user(request):
    _refuse_apps(request)
    return Reply(200, {"login": request.hub.login})


@route("GET", THREAD)
def list_comments(request, owner, repo, issue_number):
    return request.page_of(_thread(request, owner, repo, issue_number), dict)


@route("POST", THREAD)
def create_comment(request, owner, repo, issue_number):
    _thread(request, owner, repo, issue_number)
    hub, name = request.hub, f"{owner}/{repo}"
    return Reply(201, add_comment(hub, name, int(issue_number), hub.login, _body(request)))


@route("PATCH", COMMENT)
def edit_comment(request, owner, repo, comment_id):
    _, comment = _comment(request, owner, repo, comment_id)
    comment["body"] = _body(request)
    return Reply(200, comment)


@route("DELETE", COMMENT)
def delete_comment(request, owner, repo, comment_id):
    thread, comment = _comment(request, owner, repo, comment_id)
    thread.remove(comment)
    return Reply(204)


@route("POST", "/gists")
def create_gist(request):
    _refuse_apps(request)
    id_ = str(next(request.hub.ids))
    request.hub.gists[id_] = request.json
    return Reply(201, _shown_gist(request, id_))


@route("PATCH", "/gists/{gist_id}")
def edit_gist(request, gist_id):
    _refuse_apps(request)
    if gist_id not in request.hub.gists:
        raise RefusedError(404, "Not Found")
    request.hub.gists[gist_id] |= request.json
    return Reply(200, _shown_gist(request, gist_id))


def _shown_gist(request, id_):
    return {"id": id_, "html_url": f"{request.hub.files_url}/gist/{id_}"}
