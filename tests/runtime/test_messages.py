import pytest

from irispipe import Graph
from irispipe.edges.channel import Curve
from irispipe.launch import messages
from irispipe.launch.messages import RemoteEdge, pack_message, unpack_message
from irispipe.launch.resources import SharedResources
from irispipe.runtime.failure import Failure


@pytest.mark.parametrize(
    "message",
    [messages.Go(), messages.Connect({3: "tcp://a"}), messages.Failed(Failure("bad", ["node"]))],
)
def test_a_message_arrives_as_it_was_sent(message):
    assert unpack_message(pack_message(message)) == message


def test_only_a_worker_reads_a_configuration_since_that_names_classes():
    graph = Graph().add("source", "load.source").add("sink", "load.sink", input="source")
    job = graph.prepare(processes="each")
    resources = SharedResources(job.plan, None)
    remote = {0: RemoteEdge("tcp://a", Curve(b"a", b"b", b"c"), 1)}
    config = resources.configure(job.setup(), remote)["sink"]
    resources.close()
    job.folder.withdraw()
    assert unpack_message(pack_message(config), import_classes=True) == config
    with pytest.raises(ValueError, match="not allowed here"):
        unpack_message(pack_message(config))
