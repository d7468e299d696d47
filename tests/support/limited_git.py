import gzip
import subprocess
from http.server import BaseHTTPRequestHandler


class LimitedGit(BaseHTTPRequestHandler):
    """Git's HTTP protocol behind a limit on bodies, such as nginx has by default."""

    def do_GET(self):
        service = self.path.rpartition("=")[2]
        line = f"# service={service}\n"
        body = f"{len(line) + 4:04x}{line}0000".encode() + self.git(service, "--advertise-refs")
        self.reply(200, f"application/x-{service}-advertisement", body)

    def do_POST(self):
        service, body = self.path.rpartition("/")[2], self.rfile.read(int(self.headers["Content-Length"]))
        if len(body) > 100_000:
            return self.reply(413, "text/plain", b"Request Entity Too Large")
        body = gzip.decompress(body) if self.headers["Content-Encoding"] else body
        return self.reply(200, f"application/x-{service}-result", self.git(service, body=body))

    def git(self, service, *options, body=b""):
        command = ["git", service.removeprefix("git-"), "--stateless-rpc", *options, self.server.origin]
        return subprocess.run(command, input=body, capture_output=True).stdout

    def reply(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
