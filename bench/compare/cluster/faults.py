"""The link check on three workers, beside requests that are counted, with a fault in the middle."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .rig import PATH, PATIENCE_SECONDS, Rig, rigged, wait_until
from .site import serving

FAULTS = {
    "worker": "A worker killed",
    "main": "The main node killed",
    "temporal": "Temporal killed and restarted",
    "network": "A worker cut off",
}
#: Together they fill the three workers, and each of those then holds at least one post.
SLOTS, LINKS_AT_ONCE, POSTS_AT_ONCE = 9, 8, 19
DELAY_SECONDS = 0.05


@dataclass(frozen=True)
class Outcome:
    #: Posts that were reported as "outcome unknown".
    unknown: int
    flaws: list[str]


def one_nodes_report(talaria: Path, files: int) -> str:
    with serving(0) as site, rigged(talaria, site.url) as rig:
        rig.write_pages(files, LINKS_AT_ONCE)
        return rig.timed("check-links")[1].replace(site.url, "").strip()


def run(talaria: Path, fault: str, files: int, expected_report: str) -> Outcome:
    loses_a_worker = fault in ("worker", "network")
    with serving(DELAY_SECONDS, hold_from=files // 2) as site, rigged(talaria, site.url) as rig:
        lost_after = 10 if loses_a_worker else 45
        temporal = rig.start_temporal(lost_after)
        within = rig.make_namespace([rig.port, site.server_port]) if fault == "network" else []
        first = rig.start_worker("first", SLOTS, within)
        for name in ("second", "third"):
            rig.start_worker(name, SLOTS)
        write_workflows(rig, files)
        main = rig.main("workflow", "run", "both")
        wait_until(
            "the workers are full",
            lambda: len(site.held) >= 3 * SLOTS or main.poll() is not None,
            PATIENCE_SECONDS + files,
        )

        if fault == "network":
            set_link(within, "down")
        else:
            victim = {"worker": first, "main": main, "temporal": temporal}[fault]
            victim.kill()
            victim.wait()
        site.released.set()
        if fault == "main":
            main = rig.main("workflow", "resume")
        elif fault == "temporal":
            rig.start_temporal(lost_after)
        output = json.loads(rig.output(main))
        if fault == "network":
            # Whatever it still holds must not run again once it is back.
            set_link(within, "up")
            wait_until("the worker is back", lambda: is_idle(rig, "first"))

        failed = dict(zip(output["failed"], output["errors"], strict=True))
        held = {number for method, number in site.held if method == "POST"}
        checks = {
            "the report is not that of one node": output["report"].replace(site.url, "").strip()
            == expected_report,
            "a post was repeated": max(site.posts.values()) == 1,
            "a post that succeeded never arrived": all(
                site.posts[n] == 1 for n in range(files) if n not in failed
            ),
            f"a post failed otherwise: {failed}": all(
                "outcome unknown" in error for error in failed.values()
            ),
            f"of the posts in flight, these were lost: {held & set(failed)}": bool(held & set(failed))
            == loses_a_worker,
        }
        return Outcome(len(failed), [flaw for flaw, holds in checks.items() if not holds])


def write_workflows(rig: Rig, files: int) -> None:
    rig.write_pages(files, LINKS_AT_ONCE)
    posts = {
        "id": "posts",
        "foreach": f"{{{{ range({files}) | list }}}}",
        "concurrency": POSTS_AT_ONCE,
        "tool": "http_request",
        "args": {"method": "POST", "url": f"{rig.site}/count/{{{{ item }}}}"},
        "on_error": "continue",
    }
    steps = [{"id": "report", "workflow": "check-links"}, posts]
    output = {
        "report": "{{ report }}",
        "failed": "{{ posts | selectattr('failed') | map(attribute='item') | list }}",
        "errors": "{{ posts | selectattr('failed') | map(attribute='error') | list }}",
    }
    rig.write_workflow("both", json.dumps({"concurrency": 64, "steps": steps, "output": output}))


def set_link(within: list[str], state: str) -> None:
    subprocess.run([*within, "ip", "link", "set", "lo", state], check=True, env={"PATH": PATH})


def is_idle(rig: Rig, worker: str) -> bool:
    status = json.loads(rig.output(rig.main("cluster", "status", "--json", "--calls", "0")))
    return any(
        it["name"] == worker and it["presence"] and not it["presence"]["running"] for it in status["workers"]
    )
