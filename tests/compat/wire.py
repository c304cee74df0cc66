"""A client made from a version's schema and docs/protocol.md alone, as an IDE's is."""

import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import zmq
from google.protobuf import descriptor_pb2, json_format, message_factory

from tests.compat.versions import TIMEOUT_S

_REPLIES = {
    "ReportToFront": "ReportToFrontR",
    "TotalUsage": "SystemUsageR",
}


@functools.cache
def schema_of(version):
    """The compiled form of the .proto file that the protocol's page links to."""
    link = re.search(r"\(([^()]+/perfboard\.proto)\)", version.page("protocol.md"))[1]
    path = (version.source / "docs" / link).resolve()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "schema")
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{path.parent}", f"-o{output}"]
        subprocess.run([*protoc, path.name], check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file[0]


class Wire:
    """Types are given by name and bodies as dicts; a number or bytes is sent as it is."""

    def __init__(self, version, endpoint):
        schema = schema_of(version)
        self._messages = message_factory.GetMessages([schema])
        self._numbers = {value.name: value.number for value in schema.enum_type[0].value}
        self._names = {number: name for name, number in self._numbers.items()}
        self._socket = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.connect(endpoint)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._socket.close()

    def encode(self, message, **fields):
        return self._messages[f"perfboard.{message}"](**fields).SerializeToString()

    def send(self, kind, body=None, request_id=1):
        number = self._numbers.get(kind, kind)
        self._socket.send(self.encode("Envelope", Type=number, Body=body, RequestId=request_id))

    def has_reply(self, timeout_s):
        return bool(self._socket.poll(timeout_s * 1000))

    def receive(self):
        """The next message's type, and its body. A type that the schema lacks has no name."""
        assert self.has_reply(TIMEOUT_S), "the daemon did not answer"
        envelope = self._messages["perfboard.Envelope"].FromString(self._socket.recv())
        if (name := self._names.get(envelope.Type)) is None:
            return None, {}
        body = self._messages[f"perfboard.{_REPLIES.get(name, f'{name}R')}"]
        message = body.FromString(envelope.Body)
        return name, json_format.MessageToDict(message, preserving_proto_field_name=True)

    def wait_for(self, kind):
        while True:
            name, body = self.receive()
            if name == kind:
                return body
            assert name != "Error", body
