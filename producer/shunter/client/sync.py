"""`Client`, put together from its topics."""

from shunter.client.acknowledging import AcknowledgingMethods
from shunter.client.artifacts import ArtifactMethods
from shunter.client.batches import BatchMethods
from shunter.client.building import BuildingMethods
from shunter.client.deleting import DeletingMethods
from shunter.client.fleet import FleetMethods
from shunter.client.graphs import GraphMethods
from shunter.client.managing import ManagingMethods
from shunter.client.reading import ReadingMethods
from shunter.client.scheduling import SchedulingMethods
from shunter.client.spending import SpendingMethods
from shunter.client.story import StoryMethods
from shunter.client.submitting import SubmittingMethods
from shunter.client.webhooks import WebhookMethods
from shunter.client.workload import WorkloadMethods


class Client(
    SubmittingMethods,
    BuildingMethods,
    StoryMethods,
    ManagingMethods,
    AcknowledgingMethods,
    DeletingMethods,
    SchedulingMethods,
    WebhookMethods,
    WorkloadMethods,
    SpendingMethods,
    FleetMethods,
    ArtifactMethods,
    BatchMethods,
    GraphMethods,
    ReadingMethods,
):
    """Submits and manages jobs. It connects on first use, and is safe to share between threads.

    Wherever a method takes a job id, the start of one will do. Wherever it takes `by`, that is the name to record
    for whoever asked, and the default is this process's `user@host`.
    """
