//! Real programs at their usual work.

use talaria_protocol::Access::{Hidden, Read, Write};

use super::{World, python};

fn at_work(mut world: World) -> World {
    world.put("keys/key", "marker");
    world.bound(&[("work", Write), ("cache/", Write), ("keys", Hidden), ("work/.envrc", Read)]);
    world
}

#[tokio::test]
async fn git_and_a_compiler_work() {
    let mut world = at_work(World::new());
    world.put("work/a.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }");
    let commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first";
    assert_eq!(
        world.succeeds(&format!("{commit} && git log --format=%s && cc a.c && ./a.out")).await,
        "first\nbuilt"
    );
}

#[tokio::test]
async fn python_runs_processes_side_by_side() {
    let mut world = at_work(World::new());
    let script = "import multiprocessing as m\nif __name__ == '__main__':\n  \
        for way in ('fork', 'spawn', 'forkserver'):\n    \
        with m.get_context(way).Pool(2) as pool: print(pool.map(abs, [-1]))\n  \
        with m.Manager() as manager: print(manager.list([2]))";
    world.put("work/pool.py", script);
    assert_eq!(world.succeeds("python3 pool.py").await, "[1]\n[1]\n[1]\n[2]");
}

#[tokio::test]
async fn toolchains_install_and_build() {
    let rustup =
        std::env::var_os("RUSTUP_HOME").or_else(|| Some(std::env::home_dir()?.join(".rustup").into()));
    let mut world = at_work(World::with(&[("RUSTUP_HOME", rustup.unwrap_or_default())]));
    let build = "export CARGO_HOME=~/cache/cargo; cargo new -q --vcs none tool && cd tool && cargo run -q --offline; cd ..";
    assert_eq!(world.succeeds(build).await, "Hello, world!");

    let wheel = "import zipfile\nos.makedirs('simple/demo')\n\
        with zipfile.ZipFile('simple/demo/demo-1-py3-none-any.whl', 'w') as wheel:\n  \
        for name, text in {'demo.py': 'print(7)', 'demo-1.dist-info/RECORD': '',\n    \
        'demo-1.dist-info/METADATA': 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1',\n    \
        'demo-1.dist-info/WHEEL': 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true'}.items(): wheel.writestr(name, text)";
    world.succeeds(&python(wheel)).await;
    let index = "import http.server as h; socket.getfqdn = str; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n\
        print(s.server_port, file=open('ready', 'w'), flush=True); s.serve_forever()";
    let site = format!("http://127.0.0.1:{}", world.serve(&python(index)).await);
    // With no exception, both go through the proxy.
    let proxied = "unset no_proxy NO_PROXY; export PIP_CONFIG_FILE=/dev/null npm_config_cache=~/cache/npm npm_config_update_notifier=false";
    let pip =
        format!("venv/bin/pip install -q --disable-pip-version-check --no-cache-dir -i {site}/simple demo");
    assert_eq!(
        world.succeeds(&format!("{proxied}; python3 -m venv venv && {pip} && venv/bin/python -m demo")).await,
        "7"
    );

    world.put("work/package/package.json", r#"{"name": "demo", "version": "1.0.0"}"#);
    world.put("work/package/index.js", "console.log(8)");
    let npm = format!("npm install --prefix . --silent --no-audit --registry {site} {site}/demo.tgz");
    assert_eq!(
        world.succeeds(&format!("{proxied}; tar czf demo.tgz package && {npm} && node -r demo -e 0")).await,
        "8"
    );
}
