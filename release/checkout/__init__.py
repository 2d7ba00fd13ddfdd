"""What a project's repository says: its settings, its versions, git and the CI service."""
