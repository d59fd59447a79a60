"""A WebHDFS client that hides nothing: each request is one connection, and no redirect is followed
unasked."""

import http.client
import json
import socket
import ssl
from dataclasses import dataclass
from urllib.parse import quote, urlencode, urlsplit

TIMEOUT = 60
HADOOP = {"X-Hadoop-Accept-EZ": "true"}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.headers.get_content_type() == "application/json"
        return json.loads(self.body)

    def value(self):
        """What is inside the one key of a successful answer."""
        assert self.status == 200, self.body
        (inner,) = self.json.values()
        return inner

    @property
    def error(self):
        """The status, and the exception's short name."""
        remote = self.json["RemoteException"]
        assert remote["javaClassName"].endswith("." + remote["exception"])
        return self.status, remote["exception"]

    @property
    def message(self):
        return self.json["RemoteException"]["message"]


def read_head(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def read_answer(connection):
    with read_head(connection) as response:
        return Answer(response.status, response.headers, response.read())


class Client:
    def __init__(self, address, authority, token=None, identity=None, source=None):
        self.address = address
        self.token = token
        self.params = {"delegation": token} if token else {}
        self.source = source and (source, 0)
        self.tls = ssl.create_default_context(cafile=authority)
        if identity:
            self.tls.load_cert_chain(identity / "cert.pem", identity / "key.pem")

    def url(self, op, path, **params):
        query = urlencode({"op": op, **self.params, **params})
        return f"https://{self.address}/webhdfs/v1{quote(path)}?{query}"

    def connect(self, address=None):
        host, port = (address or self.address).rsplit(":", 1)
        plain = socket.create_connection((host, int(port)), TIMEOUT, self.source)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.tls.wrap_socket(plain, server_hostname=host)

    def begin(self, method, url, headers=None):
        """Send a request's head, with the URL's text exactly as given. Returns the connection."""
        address = urlsplit(url).netloc
        lines = [f"{method} {url.removeprefix(f'https://{address}')} HTTP/1.1", f"Host: {address}"]
        lines += [f"{name}: {value}" for name, value in (headers or {}).items()]
        connection = self.connect(address)
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        return connection

    def send(self, method, url, body=b"", headers=None):
        with self.begin(
            method, url, {"Content-Length": len(body), **(headers or {})}
        ) as connection:
            connection.sendall(body)
            return read_answer(connection)

    def ask(self, method, op, path, headers=None, **params):
        return self.send(method, self.url(op, path, **params), headers=headers)

    def get(self, op, path, **params):
        return self.ask("GET", op, path, **params)

    def put(self, op, path, **params):
        return self.ask("PUT", op, path, **params)

    def delete(self, path, **params):
        return self.ask("DELETE", "DELETE", path, **params)

    def location(self, method, op, path, **params):
        answer = self.ask(method, op, path, **params)
        assert answer.status == 307, answer.body
        return answer.headers["Location"]

    def follow(self, method, op, path, body=b"", **params):
        """Both requests of an operation that redirects."""
        return self.send(method, self.location(method, op, path, **params), body)

    def create(self, path, body=b"", **params):
        answer = self.follow("PUT", "CREATE", path, body, **params)
        assert answer.status == 201, answer.body

    def read(self, path, **params):
        answer = self.follow("GET", "OPEN", path, **params)
        assert answer.status == 200, answer.body
        return answer.body

    def status(self, path):
        return self.get("GETFILESTATUS", path).value()

    def names(self, path, **options):
        entries = self.get("LISTSTATUS", path, **options).value()["FileStatus"]
        return [entry["pathSuffix"] for entry in entries]


def token(cluster, *options, conf=None):
    arguments = ("-c", conf) if conf else ()
    return cluster.ashlar("token", *arguments, *options).stdout.strip()


def client(cluster, **credentials):
    """A client of a local cluster's gateway. By default it acts as whoever runs the tests."""
    credentials = credentials or {"token": token(cluster)}
    return Client(cluster.address("gateway"), cluster.conf / "ca.pem", **credentials)
