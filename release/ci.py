"""What the CI service that runs us, if any, has to say."""

import os

_RUN_NUMBERS = ("GITHUB_RUN_NUMBER", "BUILDKITE_BUILD_NUMBER", "CI_PIPELINE_IID", "BUILD_NUMBER")


def run_number() -> int | None:
    values = (os.environ.get(name, "") for name in _RUN_NUMBERS)
    return next((int(value) for value in values if value.isascii() and value.isdigit()), None)
