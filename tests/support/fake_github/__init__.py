"""A stateful GitHub on loopback. Every exchange is checked against GitHub's OpenAPI description.

To serve more of the API, write a module like `releases`, and import it here.
"""

from tests.support.fake_github import comments, releases, repositories
from tests.support.fake_github.server import FakeGitHub

__all__ = ["FakeGitHub", "comments", "releases", "repositories"]
