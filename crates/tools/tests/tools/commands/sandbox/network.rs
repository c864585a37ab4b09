use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::sync::{Arc, Mutex};

use talaria_protocol::{Egress, Network, Passage};

use super::{World, python};

/// Answers as it is told to, and notes what it was asked.
struct Doorman {
    answer: Mutex<Result<Passage, String>>,
    asked: Mutex<Vec<String>>,
}

impl Egress for Doorman {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        self.asked.lock().expect("no panic").push(format!("{host}:{port}"));
        self.answer.lock().expect("no panic").clone()
    }

    fn unwatched(&self, _: &str) {}
}

impl Doorman {
    fn refusing(world: &mut World) -> Arc<Self> {
        let doorman =
            Arc::new(Self { answer: Mutex::new(Err("the owner says no".into())), asked: Mutex::default() });
        world.cx.bounds.egress = doorman.clone();
        doorman
    }

    fn admit_all(&self, private: bool) {
        *self.answer.lock().expect("no panic") = Ok(Passage { private });
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().expect("no panic").clone()
    }
}

/// Answers each request with `served`, also after a CONNECT or a SOCKS greeting, and keeps what it read.
struct Site {
    port: u16,
    heard: Arc<Mutex<String>>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let site = Self { port: listener.local_addr().expect("an address").port(), heard: Arc::default() };
        let heard = site.heard.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| _ = Self::answer(&client, &heard))
        });
        site
    }

    fn answer(mut client: &TcpStream, heard: &Mutex<String>) -> std::io::Result<()> {
        let note = |text: &str| heard.lock().expect("no panic").push_str(text);
        let (mut reader, mut head) = (BufReader::new(client), String::new());
        note("> ");
        if reader.fill_buf()?.starts_with(&[5]) {
            for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                let message = reader.fill_buf()?.to_vec();
                reader.consume(message.len());
                note(&String::from_utf8_lossy(&message));
                client.write_all(answer)?;
            }
        }
        while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
        note(&head);
        if head.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            return Self::answer(client, heard);
        }
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        note(&std::io::read_to_string(reader.by_ref().take(length.unwrap_or(0)))?);
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\nserved")?;
        client.shutdown(std::net::Shutdown::Write)?;
        std::io::read_to_string(reader).map(|rest| note(&rest))
    }

    fn heard(&self) -> String {
        self.heard.lock().expect("no panic").clone()
    }
}

/// Straight, and through the proxy in each of its three languages.
const WAYS: [&str; 4] = [
    "curl -sS",
    "curl -sS --noproxy '' --fail-with-body",
    "curl -sS --noproxy '' -p",
    "curl -sS --noproxy '' -x socks5h${all_proxy#http}",
];

#[tokio::test]
async fn every_connection_needs_leave_and_a_private_address_needs_more() {
    let (mut world, site) = (World::new(), Site::start());
    let (doorman, address) = (Doorman::refusing(&mut world), format!("127.0.0.1:{}", site.port));
    for (index, way) in WAYS.iter().enumerate() {
        let result = world.fails(&format!("{way} -v {address}")).await;
        assert_eq!(result.contains("the owner says no"), [1, 2].contains(&index), "{result}");
    }
    assert_eq!(doorman.asked(), [&*address; 4]);

    doorman.admit_all(false);
    for way in WAYS {
        assert!(world.fails(&format!("{way} {address}")).await.contains(&format!("add `host:{address}`")));
        assert!(world.fails(&format!("{way} localhost:{}", site.port)).await.contains("private address"));
    }
    for spelling in ["0.0.0.0", "::ffff:127.0.0.1"] {
        world.fails(&python(&format!("socket.create_connection(('{spelling}', {}))", site.port))).await;
    }
    assert_eq!(site.heard(), "");

    doorman.admit_all(true);
    for way in WAYS {
        assert_eq!(world.succeeds(&format!("{way} -d sent {address}/a?b")).await, "served");
    }
    assert!(site.heard().matches("POST /a?b HTTP").count() == 4 && site.heard().matches("sent").count() == 4);
}

#[tokio::test]
async fn a_background_command_is_judged_at_each_connection_by_its_own_egress() {
    let (mut world, site) = (World::new(), Site::start());
    let first = Doorman::refusing(&mut world);
    let get = format!("{} 127.0.0.1:{}", WAYS[2], site.port);
    world.serve(&format!("{get}; echo $? > ready; until [ -e go ]; do sleep 0.01; done; {get} > got")).await;
    first.admit_all(true);
    Doorman::refusing(&mut world);
    world.fails(&get).await;
    assert_eq!(site.heard(), "");
    assert_eq!(world.succeeds("touch go; until [ -s got ]; do sleep 0.01; done; cat got").await, "served");
}

#[tokio::test]
async fn the_users_own_proxy_is_used_and_gets_no_request_unasked() {
    // A label of 64 letters cannot be put in a query, so no name server hears of it.
    let host = "a".repeat(64) + ".invalid";
    for scheme in ["http", "socks5h"] {
        let upstream = Site::start();
        let mut world =
            World::with(&[("ALL_PROXY", format!("{scheme}://me:pw@127.0.0.1:{}", upstream.port).into())]);
        for way in &WAYS[1..] {
            assert_eq!(world.succeeds(&format!("{way} {host}/page")).await, "served");
        }
        let two = format!(
            "GET http://{host}/ HTTP/1.1\\r\\n\\r\\nGET http://smuggled.invalid/ HTTP/1.1\\r\\n\\r\\n"
        );
        let script =
            format!("p=${{http_proxy#http://}}; exec 3<>/dev/tcp/${{p/://}}; printf '{two}' >&3; cat <&3");
        assert!(world.says(&script).await.contains("served"));
        // A client may still be writing when its answer is complete.
        let late = format!("{script}; for _ in 1 2 3; do printf '{two}' >&3 || exit; sleep 0.05; done");
        assert_eq!(world.succeeds(&format!("{late} > /dev/null")).await.matches("served").count(), 1);
        let heard = upstream.heard();
        assert!(heard.contains(&host) && !heard.contains("smuggled"), "{heard}");
        assert_eq!(
            heard.matches("Proxy-Authorization: Basic bWU6cHc=").count(),
            if scheme == "http" { 5 } else { 0 }
        );
        assert!(!world.says("env").await.contains("me:pw"));
    }
}

#[tokio::test]
async fn the_users_sockets_are_closed_to_a_command_unless_its_network_is_direct() {
    let (mut world, site) = (World::new(), Site::start());
    Doorman::refusing(&mut world);
    let name = format!("talaria-test-{}", fastrand::u64(..));
    let stream = UnixListener::bind(world.root.join("stream")).unwrap();
    let nameless = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let datagram = UnixDatagram::bind(world.root.join("datagram")).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let ways = [
        "socket.socket(socket.AF_UNIX).connect('stream')".to_owned(),
        format!("socket.socket(socket.AF_UNIX).connect('\\0{name}')"),
        "socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', 'datagram')".to_owned(),
        format!("socket.create_connection(('127.0.0.1', {}))", site.port),
    ];
    let by_udp = python(&format!(
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
        udp.local_addr().unwrap().port()
    ));
    for way in &ways {
        world.fails(&python(way)).await;
    }
    assert!(world.fails(&python(&ways[0])).await.contains("add `network` to `access`"));
    world.run(&by_udp).await;
    world
        .fails(&python(&format!(
            "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {}))",
            site.port
        )))
        .await;
    [
        stream.set_nonblocking(true),
        nameless.set_nonblocking(true),
        datagram.set_nonblocking(true),
        udp.set_nonblocking(true),
    ]
    .into_iter()
    .for_each(Result::unwrap);
    let reached = || {
        [
            stream.accept().is_ok(),
            nameless.accept().is_ok(),
            datagram.recv(&mut [0]).is_ok(),
            udp.recv(&mut [0]).is_ok(),
        ]
    };
    assert!(reached() == [false; 4] && site.heard().is_empty());

    let disguise = "s = socket.socket(socket.AF_UNIX); s.bind('own'); os.unlink('own'); os.link('stream', 'own'); s.listen()";
    assert!(
        world
            .fails(&python(&format!("{disguise}\nsocket.socket(socket.AF_UNIX).connect('own')")))
            .await
            .contains("outside the sandbox")
    );
    reached();

    world.cx.bounds.network = Network::Direct;
    for way in ways.iter().map(|way| python(way)).chain([by_udp]) {
        world.succeeds(&way).await;
    }
    assert_eq!(reached(), [true; 4]);
    world.bound(&[]);
    world.fails("touch still-bounded").await;
}

#[tokio::test]
async fn a_command_cannot_take_the_place_of_the_users_agent() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().canonicalize().unwrap().join("ssh/agent");
    std::fs::create_dir(socket.with_file_name("")).unwrap();
    let _agent = UnixListener::bind(&socket).unwrap();
    let mut world = World::with(&[("SSH_AUTH_SOCK", socket.into())]);
    world.cx.bounds.paths.raise(&folder.path().canonicalize().unwrap(), talaria_protocol::Access::Write);
    let moved = world.run("mv ${SSH_AUTH_SOCK%/*}{,.old} || rm $SSH_AUTH_SOCK").await;
    assert_eq!(moved.failed, !super::machines::lacks("namespaces"));
}

#[tokio::test]
async fn a_dev_server_is_reached_from_outside_and_by_later_commands_with_nobody_asked() {
    let mut world = World::new();
    let doorman = Doorman::refusing(&mut world);
    world.put("work/page", "hello");
    let server = "import http.server as h\n\
        s = h.HTTPServer(('0.0.0.0', 0), h.SimpleHTTPRequestHandler)\n\
        assert s.socket.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b'lo\\0'\n\
        print(s.server_port, file=open('ready', 'w'), flush=True); s.serve_forever()";
    // The library would look this machine's name up.
    let port = world.serve(&python(&format!("socket.getfqdn = str\n{server}"))).await;
    let mut outside = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    outside.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(outside).unwrap().ends_with("hello"));

    world.bound(&[]);
    assert_eq!(
        world.succeeds(&format!("curl -sS localhost:{port}/page 0.0.0.0:{port}/page")).await,
        "hellohello"
    );
    let unstarted =
        "s = socket.socket(); s.bind(('127.0.0.1', 0)); socket.create_connection(s.getsockname())";
    assert!(world.fails(&python(unstarted)).await.contains("ConnectionRefusedError"));
    assert_eq!(doorman.asked(), [""; 0]);
}
