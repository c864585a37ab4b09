"""Runs InspIRCd and Anope's services on loopback for one test, and acts as their users.

Usage: irc_server.py FOLDER FOLDER_OF_THE_PROGRAMS

`Ann` and `eve` are logged in to accounts of those names, and `bob` to none. All are in #home.
The account `talaria` is the bot's. {"as": USER, "send": LINE} sends a line as a user, or as a new
client with that nick, and {"as": USER} sends none. Both give all the lines that the user has had.
"""

import os
import resource
import socket
import sys
import time
from pathlib import Path

from counterpart import LOOPBACK, Json, converse, free_ports, running
from mail_servers import make_certificates

PASSWORD = "horse-FAKE-staple"
SERVER_PASSWORD = "door FAKE key"
MODULES = (
    "alias cap hidechans ircv3 ircv3_accounttag ircv3_msgid messageflood sasl services_account "
    "spanningtree ssl_gnutls"
)
SERVICES = "inspircd3 enc_sha256 m_sasl ns_identify ns_logout ns_register"


def server_config(folder: Path, ports: dict[str, int]) -> str:
    unlimited = 'resolvehostnames="no" localmax="99" globalmax="99" threshold="9999" commandrate="9999000"'
    modules = "".join(f'<module name="{name}">' for name in MODULES.split())
    return f"""
<server name="irc.home.test" description="Test" network="Home">
<path datadir="{folder}" logdir="{folder}" runtimedir="{folder}">
<dns server="{LOOPBACK}">
<performance timeskipwarn="30">
{modules}
<sasl target="services.home.test" requiressl="no">
<alias text="NICKSERV" replace="SQUERY NickServ :$2-" requires="NickServ" uline="yes">
<sslprofile name="own" provider="gnutls" certfile="{folder}/server.pem" keyfile="{folder}/server.key"
    dhfile="">
<bind address="{LOOPBACK}" port="{ports["plain"]},{ports["locked"]}" type="clients">
<bind address="{LOOPBACK}" port="{ports["tls"]}" type="clients" sslprofile="own">
<bind address="{LOOPBACK}" port="{ports["link"]}" type="servers">
<connect name="locked" allow="*" port="{ports["locked"]}" password="{SERVER_PASSWORD}" {unlimited}>
<connect name="open" allow="*" port="{ports["plain"]},{ports["tls"]}" pingfreq="900" {unlimited}>
<link name="services.home.test" ipaddr="{LOOPBACK}" port="{ports["link"]}" sendpass="link" recvpass="link">
<uline server="services.home.test" silent="yes">
"""


def services_config(port: int) -> str:
    def block(kind: str, /, **fields: object) -> str:
        return kind + "\n{\n" + "".join(f'{key} = "{value}"\n' for key, value in fields.items()) + "}\n"

    commands = ["identify", "logout", "register"]
    blocks = [
        block("uplink", host=LOOPBACK, port=port, password="link"),
        block("serverinfo", name="services.home.test", description="Test", pid="anope.pid", motd="none"),
        block("networkinfo", networkname="Home", nicklen=31, userlen=10, hostlen=64, chanlen=32),
        block("options", seed=1, casemap="rfc1459", readtimeout="1s", warningtimeout="4h", timeoutcheck="3s"),
        block("service", nick="NickServ", user="services", host="services.home.test", gecos="Accounts"),
        block("module", name="nickserv", client="NickServ", forceemail="no", defaults="ns_secure"),
        *(block("module", name=name) for name in SERVICES.split()),
        *(block("command", service="NickServ", name=name, command=f"nickserv/{name}") for name in commands),
    ]
    return "".join(blocks)


class Client:
    def __init__(self, port: int, nick: str) -> None:
        self.socket = socket.create_connection((LOOPBACK, port), timeout=120)
        self.lines = self.socket.makefile("rb")
        self.heard: list[str] = []
        self.send(f"NICK {nick}\r\nUSER user 0 * :User")
        self.read_until(" 001 ")

    def send(self, line: str) -> None:
        self.socket.sendall(f"{line}\r\n".encode())

    def read_until(self, words: str) -> None:
        while words not in (line := self.lines.readline().decode().removesuffix("\r\n")):
            if not line:
                sys.exit(f"the server hung up after {self.heard[-3:]}")
            self.heard.append(line)

    def catch_up(self) -> list[str]:
        self.send("PING :caught-up")
        self.read_until("caught-up")
        return self.heard

    def register(self) -> None:
        self.send(f"PRIVMSG NickServ :REGISTER {PASSWORD} user@home.test")
        self.read_until(" 900 ")


def meet(port: int) -> dict[str, Client]:
    users = {nick: Client(port, nick) for nick in ["talaria", "Ann", "eve", "bob"]}
    bot, deadline = users.pop("talaria"), time.monotonic() + 120
    while not any(line.endswith(":NickServ") for line in bot.catch_up()):
        if time.monotonic() > deadline:
            sys.exit("the services did not link")
        bot.send("ISON NickServ")
        time.sleep(0.05)
    for client in [bot, users["Ann"], users["eve"]]:
        client.register()
    bot.send("QUIT")
    bot.read_until("ERROR")
    for client in users.values():
        client.send("JOIN #home")
        client.catch_up()
    return users


def main() -> None:
    folder, programs = Path(sys.argv[1]), Path(sys.argv[2])
    ports = dict(zip(["plain", "locked", "tls", "link"], free_ports(4), strict=True))
    # InspIRCd can crash as it shuts down, and would leave its core in the working folder.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.chdir(folder)
    make_certificates(folder)
    (folder / "inspircd.conf").write_text(server_config(folder, ports))
    (folder / "services.conf").write_text(services_config(ports["link"]))
    server = [str(programs / "inspircd"), "--nofork", "--nopid", f"--config={folder}/inspircd.conf"]
    server += ["--runasroot"] * (os.getuid() == 0)
    services = [str(programs / "anope"), "--nofork", "--modulesdir=/usr/lib/anope"]
    services += [f"--{kind}dir={folder}" for kind in ["conf", "db", "log"]]
    with (
        running(server, ports["link"], folder / "inspircd.log"),
        running(services, ports["link"], folder / "anope.log"),
    ):
        users = meet(ports["plain"])

        def answer(request: Json) -> list[str]:
            if (nick := request["as"]) not in users:
                users[nick] = Client(ports["plain"], nick)
            if "send" in request:
                users[nick].send(request["send"])
            return users[nick].catch_up()

        secrets = {"password": PASSWORD, "server_password": SERVER_PASSWORD}
        converse({**ports, **secrets, "authority": str(folder / "authority.pem")}, answer)


if __name__ == "__main__":
    main()
