"""Serves Debian's searx on loopback with one engine, a table in SQLite, and prints its address.

Takes a folder to work in, and the table's rows as JSON: each a URL, a title and a text.
"""

import json
import logging
import os
import sqlite3
import sys
from pathlib import Path

folder = Path(sys.argv[1])
with sqlite3.connect(folder / "pages.db") as database:
    database.execute("CREATE TABLE pages (url, title, content)")
    database.executemany("INSERT INTO pages VALUES (?, ?, ?)", json.loads(sys.argv[2]))

share = "/usr/share/python3-searx"
settings = {
    "general": {"debug": False, "instance_name": "test"},
    "brand": {},
    "search": {"safe_search": 0, "autocomplete": "", "default_lang": ""},
    "server": {"secret_key": "only-a-test", "base_url": False, "image_proxy": False},
    "ui": {
        "static_path": f"{share}/static",
        "templates_path": f"{share}/templates",
        "default_theme": "oscar",
        "default_locale": "",
    },
    "outgoing": {"request_timeout": 120.0},
    "enabled_plugins": [],
    "locales": {"en": "English"},
    "doi_resolvers": {"none": "http://doi.test/"},
    "default_doi_resolver": "none",
    "engines": [
        {
            "name": "pages",
            "shortcut": "pages",
            "engine": "sqlite",
            "database": str(folder / "pages.db"),
            "query_str": "SELECT * FROM pages WHERE instr(title || content, :query)",
        }
    ],
}
# JSON is YAML.
(folder / "settings.yml").write_text(json.dumps(settings))
os.environ["SEARX_SETTINGS_PATH"] = str(folder / "settings.yml")

from searx.webapp import app  # noqa: E402
from werkzeug.serving import make_server  # noqa: E402

logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, app, threaded=True)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
