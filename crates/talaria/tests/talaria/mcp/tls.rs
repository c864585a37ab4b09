//! `ssl_verify` and client certificates, against Python's TLS.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::counterpart;

use super::{Scene, with};
use crate::delivery::Running;
use crate::world::has;

/// Prints its port. It has an authority of its own, and serves only clients that this has certified.
const SERVER: &str = r#"
import http.server, json, ssl, trustme
class Server(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        if request["method"] == "tools/list":
            result = {"tools": [{"name": "secured", "inputSchema": {"type": "object"}}]}
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}) if "id" in request else ""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body.encode())
authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
authority.issue_cert("127.0.0.1").configure_cert(tls)
authority.configure_trust(tls)
tls.verify_mode = ssl.CERT_REQUIRED
authority.cert_pem.write_to_path("authority.pem")
trustme.CA().cert_pem.write_to_path("other.pem")
client = authority.issue_cert("mei@example.com")
client.private_key_and_cert_chain_pem.write_to_path("both.pem")
client.cert_chain_pems[0].write_to_path("certificate.pem")
client.private_key_pem.write_to_path("key.pem")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print(server.server_port, flush=True)
server.serve_forever()
"#;

#[test]
fn a_private_authority_is_trusted_only_if_named_and_a_client_certificate_is_sent() {
    let scene = Scene::new();
    let mut python = Command::new(counterpart("hermes-plugins/bin/python"));
    python.args(["-c", SERVER]).current_dir(&scene.world.workspace);
    let mut server = Running(python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let test = |more: Value| {
        let usual = json!({ "url": format!("https://127.0.0.1:{port}/mcp"), "client_cert": "both.pem" });
        scene.configure(json!({ "s": with(usual, more) }), "");
        scene.world.run(&["mcp", "test", "s"])
    };
    for right in [
        json!({ "ssl_verify": "authority.pem" }),
        json!({ "ssl_verify": "authority.pem", "client_cert": "certificate.pem", "client_key": "key.pem" }),
        json!({ "ssl_verify": false }),
    ] {
        has(test(right).ok(), &["mcp__s__secured"]);
    }
    scene.world.write("binary.cer", b"\x30\x82");
    for (wrong, cause) in [
        (json!({}), "invalid peer certificate"),
        (json!({ "ssl_verify": "other.pem" }), "invalid peer certificate"),
        (json!({ "ssl_verify": "absent.pem" }), "cannot read absent.pem"),
        (json!({ "ssl_verify": "binary.cer" }), "no PEM file"),
        // The refusal may arrive as an alert or as a reset.
        (json!({ "ssl_verify": false, "client_cert": null }), "the MCP server s failed"),
    ] {
        test(wrong).fails_with(&[cause]);
    }
}
