from django.apps import AppConfig


class PullRequestsConfig(AppConfig):
    name = "plans.pull_requests"
    label = "github"  # its tables, permissions and migrations are stored under this name
