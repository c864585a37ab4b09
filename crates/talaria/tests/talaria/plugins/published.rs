//! Two plugins from PyPI, unchanged, in a Python that has no Hermes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;
use talaria_testkit::{Server, counterpart, fail, say};

use super::{enable, run_tool};
use crate::world::{World, has};

/// Prints its port, serves one PROPFIND over TLS, and prints that request.
const CALDAV: &str = r#"
import http.server, ssl, trustme
class Calendars(http.server.BaseHTTPRequestHandler):
    def do_PROPFIND(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        print(self.path, self.headers["Authorization"], flush=True)
        self.send_response(207)
        self.end_headers()
        self.wfile.write('''<multistatus xmlns="DAV:"><response><href>/calendars/mei/work/</href><propstat><prop>
            <displayname>工作</displayname><resourcetype><calendar xmlns="urn:ietf:params:xml:ns:caldav"/></resourcetype>
            </prop></propstat></response></multistatus>'''.encode())
authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
authority.issue_cert("127.0.0.1").configure_cert(tls)
authority.cert_pem.write_to_path("authority.pem")
server = http.server.HTTPServer(("127.0.0.1", 0), Calendars)
server.socket, server.timeout = tls.wrap_socket(server.socket, server_side=True), 120
print(server.server_port, flush=True)
server.handle_request()
"#;

#[test]
fn yandex_calendar_lists_the_calendars_of_a_stand_in() {
    let world = World::new([]);
    enable(&world, "", "");
    let ran = world.run(&["plugins", "enable", "hermes-yandex-calendar"]);
    has(ran.ok(), &["yandex_calendar is enabled"]);
    has(&ran.stderr, &["not offered", "YANDEX_CALENDAR_LOGIN"]);

    let mut python = Command::new(counterpart("hermes-plugins/bin/python"));
    let mut server =
        python.args(["-c", CALDAV]).current_dir(&world.workspace).stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (port, authority) = (said.next().unwrap(), world.workspace.join("authority.pem"));
    world.write_home(
        ".env",
        format!(
            "YANDEX_CALENDAR_LOGIN=mei\nYANDEX_CALENDAR_APP_PASSWORD=pw\n\
             YANDEX_CALENDAR_BASE_URL=https://127.0.0.1:{port}\nSSL_CERT_FILE={}\n",
            authority.display()
        ),
    );
    let listed = run_tool(&world, "yandex_calendar_list_calendars", json!({})).json();
    assert_eq!(listed["calendars"], json!([{ "name": "工作", "href": "/calendars/mei/work/" }]));
    has(said.next().unwrap(), &["/calendars/mei", "Basic bWVpOnB3"]);
    server.wait().unwrap();
}

#[test]
fn dreaming_reads_its_files_and_the_sessions_and_makes_its_job() {
    let world = World::new([say("Noted."), say("Dreamt.")]);
    // It asks PyPI for a newer version whenever it loads, which must end here.
    let proxy = Server::with(|_| fail(403, "no way out"));
    world.write_home(".env", format!("https_proxy={}\n", proxy.origin));
    enable(&world, "hermes-dreaming", "");
    world.write("../user/.hermes/memories/MEMORY.md", "- Mei drinks oolong.\n");
    world.ask("I have moved to Tainan this week.");

    let state = run_tool(&world, "dreaming_get_state", json!({})).json();
    has(&state["memory_md"]["raw"], &["oolong"]);
    has(&state["recent_sessions"], &["I have moved to Tainan this week."]);

    has(world.run(&["dreaming", "install-cron"]).ok(), &["Cron job registered"]);
    has(world.ask("/dreaming install-cron"), &["Already installed"]);
    assert_eq!(world.ask("/dreaming review"), "Dreamt.");
    assert_eq!(world.run(&["plugins", "list", "--enabled", "--json"]).json()[0]["warnings"], json!([]));
}
