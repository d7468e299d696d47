from django.apps import AppConfig


class MergeQueueConfig(AppConfig):
    name = "plans.merge_queue"
    label = "landing"  # its tables, permissions and migrations are stored under this name
