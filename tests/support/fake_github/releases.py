"""Releases and their assets, with GitHub's traps."""

import hashlib
import re
from urllib.parse import quote

from tests.support.fake_github.repositories import REPO
from tests.support.fake_github.server import RefusedError, Reply, route

RELEASES = REPO + "/releases"
BODY_LIMIT = 125_000


def add_release(hub, name, tag, /, assets=(), **fields):
    """A release as anyone might have made it. `assets` holds bytes by name."""
    repository = hub.repositories[name]
    release = {"id": next(hub.ids), "name": tag, "body": "", "draft": False, "prerelease": False}
    release |= {"target_commitish": repository.head, "immutable": False, "assets": []}
    for asset, data in dict(assets).items():
        add_asset(hub, release, asset, data)
    _change(repository, release, {"tag_name": tag, **fields})
    repository.releases.append(release)
    return release


def add_asset(hub, release, name, data, state="uploaded"):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}" if state == "uploaded" else None
    asset = {"id": next(hub.ids), "name": name, "data": data, "state": state, "digest": digest}
    release["assets"].append(asset)
    return asset


def _invalid(field, code="invalid"):
    return RefusedError(422, "Validation Failed", resource="Release", code=code, field=field)


def _change(repository, release, changes):
    latest = changes.pop("make_latest", None)
    new = release | changes
    others = (r for r in repository.releases if r is not release and not r["draft"])
    if len(new["body"]) > BODY_LIMIT:
        raise _invalid("body")
    if new["target_commitish"] not in repository.commits:
        raise _invalid("target_commitish")
    if release["immutable"] and (new["draft"] or new["tag_name"] != release["tag_name"]):
        raise RefusedError(422, "state cannot be changed when release is immutable")
    if not new["draft"] and any(other["tag_name"] == new["tag_name"] for other in others):
        raise _invalid("tag_name", "already_exists")
    revealed = not new["draft"] and (release["draft"] or "tag_name" not in release)
    release.update(new)
    if revealed:
        repository.tags.setdefault(new["tag_name"], new["target_commitish"])
        release["immutable"] = repository.immutable
    if _may_be_latest(release) and (latest == "true" or (revealed and latest is None)):
        repository.latest = release["id"]


def _check_workflows(request, repository, commit):
    """A commit that no ref names may add or modify workflows only with the permission for it."""
    named = {repository.annotated.get(sha, sha) for sha in repository.tags.values()}
    if commit in named or request.token == request.hub.workflow_token:
        return
    if repository.workflows.get(commit, set()) - repository.workflows[repository.head]:
        status = request.hub.workflow_refusal
        words = "Not Found" if status == 404 else "Resource not accessible by integration"
        raise RefusedError(status, words)


def _may_be_latest(release):
    return not release["draft"] and not release["prerelease"]


def _shown(request, repository, release):
    url = f"{request.origin}/repos/{repository.name}/releases/{release['id']}"
    assets = [_shown_asset(asset) for asset in release["assets"]]
    return release | {"url": url, "upload_url": f"{url}/assets{{?name,label}}", "assets": assets}


def _shown_asset(asset):
    return {key: asset[key] for key in asset.keys() - {"data"}} | {"size": len(asset["data"])}


def _visible(request, repository):
    return [r for r in repository.releases if request.may_write or not r["draft"]]


def _one(request, repository, fits):
    for release in _visible(request, repository):
        if fits(release):
            return release
    raise RefusedError(404, "Not Found")


def _numbered(request, owner, repo, release_id):
    repository = request.repository(owner, repo)
    return repository, _one(request, repository, lambda r: r["id"] == int(release_id))


def _asset(request, owner, repo, asset_id):
    for release in _visible(request, request.repository(owner, repo)):
        for asset in release["assets"]:
            if asset["id"] == int(asset_id):
                return release, asset
    raise RefusedError(404, "Not Found")


@route("GET", RELEASES)
def list_releases(request, owner, repo):
    repository = request.repository(owner, repo)
    ordered = sorted(_visible(request, repository), key=lambda r: (not r["draft"], -r["id"]))
    return request.page_of(ordered, lambda release: _shown(request, repository, release))


@route("POST", RELEASES)
def create_release(request, owner, repo):
    repository, fields = request.repository(owner, repo), request.json
    _check_workflows(request, repository, fields.get("target_commitish", repository.head))
    release = add_release(request.hub, repository.name, fields.pop("tag_name"), **fields)
    return Reply(201, _shown(request, repository, release))


@route("GET", RELEASES + "/latest")
def get_latest(request, owner, repo):
    repository = request.repository(owner, repo)
    fit = sorted(filter(_may_be_latest, repository.releases), key=lambda r: r["id"])
    if not fit:
        raise RefusedError(404, "Not Found")
    latest = next((release for release in fit if release["id"] == repository.latest), fit[-1])
    return Reply(200, _shown(request, repository, latest))


@route("GET", RELEASES + "/tags/{tag}")
def get_by_tag(request, owner, repo, tag):
    repository = request.repository(owner, repo)
    release = _one(request, repository, lambda r: r["tag_name"] == tag and not r["draft"])
    return Reply(200, _shown(request, repository, release))


@route("GET", RELEASES + "/{release_id}")
def get_release(request, **where):
    return Reply(200, _shown(request, *_numbered(request, **where)))


@route("PATCH", RELEASES + "/{release_id}")
def update_release(request, **where):
    repository, release = _numbered(request, **where)
    target = request.json.get("target_commitish", release["target_commitish"])
    _check_workflows(request, repository, target)
    lost = {"tag_name": f"untagged-{release['id']}"} if release["draft"] else {}
    _change(repository, release, lost | request.json)
    return Reply(200, _shown(request, repository, release))


@route("DELETE", RELEASES + "/{release_id}")
def delete_release(request, **where):
    repository, release = _numbered(request, **where)
    repository.releases.remove(release)
    return Reply(204)


@route("GET", RELEASES + "/{release_id}/assets")
def list_assets(request, **where):
    return request.page_of(_numbered(request, **where)[1]["assets"], _shown_asset)


@route("POST", RELEASES + "/{release_id}/assets")
def upload_asset(request, **where):
    _, release = _numbered(request, **where)
    name = re.sub(r"[^A-Za-z0-9_+@-]+", ".", request.query["name"]).strip(".")
    if release["immutable"]:
        raise RefusedError(422, "Cannot upload assets to an immutable release.")
    if any(asset["name"] == name for asset in release["assets"]):
        raise _invalid("name", "already_exists")
    if not request.data:
        raise _invalid("size")
    if len(release["assets"]) >= 1000:
        raise _invalid("file_count")
    return Reply(201, _shown_asset(add_asset(request.hub, release, name, request.data)))


@route("GET", RELEASES + "/assets/{asset_id}")
def get_asset(request, **where):
    _, asset = _asset(request, **where)
    if request.headers["Accept"] != "application/octet-stream":
        return Reply(200, _shown_asset(asset))
    if asset["state"] != "uploaded":
        raise RefusedError(404, "Not Found")
    path = f"/{asset['id']}/{asset['name']}"
    request.hub.files[path] = asset["data"]
    return Reply(302, None, {"Location": request.hub.files_url + quote(path)})


@route("DELETE", RELEASES + "/assets/{asset_id}")
def delete_asset(request, **where):
    release, asset = _asset(request, **where)
    if release["immutable"]:
        raise RefusedError(422, "Cannot delete asset from an immutable release")
    release["assets"].remove(asset)
    return Reply(204)
