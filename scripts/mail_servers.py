"""Runs Dovecot and aiosmtpd on loopback for one test. The SMTP server relays nothing.

Usage: mail_servers.py FOLDER DOVECOT

Requests: {"deliver": MAIL} with an optional "encoding", {"sent": true}, {"unread": true},
{"renumber": true}, and {"next": "defer" | "refuse" | "hang up"} for the next mail's fate, which
{"fate": true} gives until a mail has met it.
"""

import email
import email.policy
import grp
import imaplib
import logging
import os
import pwd
import ssl
import subprocess
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session
from counterpart import LOOPBACK, Json, converse, free_ports, running

ADDRESS = "bot@home.test"
PASSWORD = 'pass "word" \\1'
PORTS = ["imap", "imaps", "smtp", "submission", "smtps"]


def make_certificates(folder: Path) -> None:
    def request(name: str, *more: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-out", f"{name}.pem"]
        subprocess.run([*command, *key, *more], cwd=folder, check=True, capture_output=True)

    request("authority")
    names = ["-addext", f"subjectAltName=IP:{LOOPBACK}", "-addext", "basicConstraints=CA:FALSE"]
    request("server", "-CA", "authority.pem", "-CAkey", "authority.key", *names)


def dovecot_config(folder: Path, ports: dict[str, int]) -> str:
    # Dovecot will not handle logins or mail as root.
    user = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
    (folder / "mail").mkdir()
    os.chown(folder / "mail", user.pw_uid, user.pw_gid)
    folder.chmod(0o755)
    (folder / "users").write_text(f"{ADDRESS}:{{PLAIN}}{PASSWORD}\n")
    return f"""
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
listen = {LOOPBACK}
protocols = imap
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.key
auth_failure_delay = 0
default_login_user = {user.pw_name}
default_internal_user = {user.pw_name}
default_internal_group = {grp.getgrgid(user.pw_gid).gr_name}
first_valid_uid = 1
mail_location = maildir:{folder}/mail/box
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = static
  args = uid={user.pw_uid} gid={user.pw_gid} home={folder}/mail
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {ports["imap"]}
  }}
  inet_listener imaps {{
    port = {ports["imaps"]}
  }}
}}
"""


class Post:
    def __init__(self, folder: Path, imap_port: int) -> None:
        self.box = folder / "mail" / "box"
        self.imap_port = imap_port
        self.sent: list[Json] = []
        self.fate = ""

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        fate, self.fate = self.fate, ""
        if fate in ("defer", "refuse"):
            return "451 4.3.0 not now" if fate == "defer" else "554 5.7.1 not ever"
        self.sent.append(describe(envelope))
        if fate == "hang up" and server.transport:
            server.transport.close()
        return "250 taken"

    def answer(self, request: Json) -> Any:
        if "sent" in request:
            return list(self.sent)
        if "fate" in request:
            return self.fate
        if "next" in request:
            self.fate = request["next"]
        elif "renumber" in request:
            for path in [*self.box.glob("dovecot-uidlist"), *self.box.glob("dovecot.*index*")]:
                path.unlink()
        else:
            with imaplib.IMAP4(LOOPBACK, self.imap_port) as imap:
                imap.login(ADDRESS, PASSWORD)
                if "unread" in request:
                    imap.select(readonly=True)
                    return len(imap.search(None, "UNSEEN")[1][0].split())
                mail = request["deliver"].encode(request.get("encoding", "utf-8"))
                return imap.append("INBOX", "", request.get("date", ""), mail)[0]
        return None


def describe(envelope: Envelope) -> Json:
    """A mail as Python's own parser reads it."""
    mail = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
    bodies = {kind: mail.get_body((kind,)) for kind in ("plain", "html")}
    return {
        "to": envelope.rcpt_tos,
        "headers": {name.lower(): str(value) for name, value in mail.items()},
        "files": {part.get_filename(): part.get_content() for part in mail.iter_attachments()},
        **{kind: body.get_content().strip() for kind, body in bodies.items() if body},
    }


def authenticate(server: SMTP, session: Session, envelope: Envelope, how: str, given: Any) -> AuthResult:
    return AuthResult(success=tuple(given) == (ADDRESS.encode(), PASSWORD.encode()), handled=False)


def main() -> None:
    # aiosmtpd warns of every login and of every client that hangs up.
    logging.disable()
    warnings.simplefilter("ignore")
    folder, dovecot = Path(sys.argv[1]), sys.argv[2]
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    make_certificates(folder)
    (folder / "dovecot.conf").write_text(dovecot_config(folder, ports))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")
    post = Post(folder, ports["imap"])
    kinds: dict[str, Json] = {
        "smtp": {},
        "submission": {"tls_context": tls, "require_starttls": True},
        "smtps": {"ssl_context": tls},
    }
    with ExitStack() as servers:
        command = [dovecot, "-F", "-c", str(folder / "dovecot.conf")]
        servers.enter_context(running(command, ports["imap"], folder / "dovecot.log"))
        for name, options in kinds.items():
            login: Json = {"authenticator": authenticate, "auth_required": True, "auth_require_tls": False}
            server = Controller(
                post,
                LOOPBACK,
                ports[name],
                ready_timeout=120,
                server_hostname="home.test",
                **login,
                **options,
            )
            server.start()
            servers.callback(server.stop)
        authority = str(folder / "authority.pem")
        converse({"address": ADDRESS, "password": PASSWORD, "authority": authority, **ports}, post.answer)


if __name__ == "__main__":
    main()
