"""What stands in for Pyroscope: its `/ingest`, with the checks that it makes by default.

The rules are from its source: the name's syntax (api/model/labelset), labels and profiles
(pkg/validation), the default limits (pkg/validation/limits.go) and the rate limit's burst
(pkg/distributor). Credentials are checked by a proxy in front of a real one.
"""

import gzip
import re
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from perfboard_converters.writers import pprof_pb2 as pb

MIB = 1024 * 1024


class Refusal(Exception):
    pass


class Accepted(NamedTuple):
    labels: dict
    query: dict
    profile: pb.Profile
    traces: str  # as pprof prints them


def _check(condition, status, text):
    if not condition:
        raise Refusal(status, text)


def _labels_of(name):
    service, _, rest = name.partition("{")
    _check(re.fullmatch(r"[\w./-]+", service, re.ASCII), 400, "invalid service name")
    pairs = [pair.partition("=")[::2] for pair in re.split("[,}]", rest) if pair]
    pairs += [("__name__", "process_cpu"), ("__delta__", "false"), ("pyroscope_spy", "spy")]
    labels = {key.strip(): value.strip() for key, value in (*pairs, ("service_name", service))}
    _check(len(labels) == len(pairs) + 1, 400, "duplicate label name")
    _check(len(labels) <= 30, 400, "too many label names")
    for key, value in labels.items():
        _check(re.fullmatch(r"[a-zA-Z_]\w{0,1023}", key, re.ASCII), 400, "invalid label name")
        _check(len(value.encode()) <= 2048, 400, "label value too long")
    return labels


def _checked_profile(body, query):
    raw = gzip.decompress(body)
    profile = pb.Profile.FromString(raw)
    _check(len(raw) <= 2 * MIB, 429, "push rate limit exceeded")
    _check(len(profile.sample) <= 16_000, 400, "too many samples")
    _check(all(each.id for each in (*profile.location, *profile.function)), 400, "an id is 0")
    types = [profile.string_table[each.type] for each in profile.sample_type]
    _check(not any(b"-" in each for each in types), 400, "sample type contains -")
    _check(any(b"cpu" in each for each in types), 400, "it would not be a process_cpu profile")
    is_dated = profile.time_nanos > 365 * 86_400 * 10**9  # a time in 1970 gives way to `from`
    age_s = time.time() - (profile.time_nanos / 1e9 if is_dated else int(query["from"]))
    _check(-600 < age_s < 3600, 400, "outside of the ingestion window")
    return profile


class StandIn(ThreadingHTTPServer):
    """`faults` are the answers to the next requests, each as a status, a text and headers."""

    def __init__(self, pprof=None, authorization=None, tenant=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.accepted, self.faults, self.paths = [], [], []
        self._pprof, self._authorization, self._tenant = pprof, authorization, tenant
        self._series = set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def ingest(self, path, headers, body):
        self.paths.append(path)
        if self.faults:
            raise Refusal(*self.faults.pop(0))
        given = headers["Authorization"]
        _check(given == self._authorization, 401, f"wrong credentials: {given}")
        _check(headers["X-Scope-OrgID"] == self._tenant, 401, "no org id")
        _check(urlsplit(path).path == "/ingest", 404, "not found")
        query = dict(parse_qsl(urlsplit(path).query))
        _check(query.get("format") == "pprof", 422, "it would be read as folded text")
        labels, profile = _labels_of(query["name"]), _checked_profile(body, query)
        strings = profile.string_table
        for sample in profile.sample:
            own = ((strings[each.key], strings[each.str]) for each in sample.label)
            self._series.add(frozenset((*labels.items(), *own)))
        _check(len(self._series) <= 5000, 429, "maximum active series limit exceeded")
        self.accepted.append(Accepted(labels, query, profile, self._traces(body)))

    def _traces(self, body):
        if not self._pprof:
            return ""
        with tempfile.NamedTemporaryFile() as file:
            file.write(body)
            file.flush()
            command = [self._pprof, "-symbolize=none", "-traces", "-unit=ms", file.name]
            result = subprocess.run(command, capture_output=True, text=True)
        _check(result.returncode == 0, 400, result.stderr)
        return result.stdout


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            self.server.ingest(self.path, self.headers, body)
            self._answer(200, "")
        except Refusal as refusal:
            self._answer(*refusal.args)

    def _answer(self, status, text, headers=()):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
