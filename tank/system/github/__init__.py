"""The REST API of GitHub, and of Gitea and Forgejo, which follow it in part."""
