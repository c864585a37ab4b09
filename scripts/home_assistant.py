"""Home Assistant's core and API on loopback, with a few of its demo devices. It runs on its own Python.

Usage: home_assistant.py FOLDER PORT

`hass` itself would also start the frontend, discovery and analytics, and install their packages.
FOLDER/about.json holds the tokens by the time that the port answers.
"""

import asyncio
import json
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from homeassistant import auth, bootstrap, components, config_entries, core, loader, setup
from homeassistant.components import todo
from homeassistant.components.demo import cover, light, lock, notify, switch
from homeassistant.components.http.config import HTTPConfigStore
from homeassistant.components.network import util as network
from homeassistant.helpers import area_registry, device_registry, entity_registry, service

LOOPBACK = "127.0.0.1"
UNLOCK = {"action": "lock.unlock", "target": {"entity_id": "lock.front_door"}}
INTEGRATIONS: dict[str, Any] = {
    **{name: {} for name in ["homeassistant", "auth", "api", "websocket_api", "config"]},
    **{
        name: {} for name in ["persistent_notification", "notify", "light", "switch", "lock", "cover", "todo"]
    },
    "alarm_control_panel": [{"platform": "manual", "name": "House", "code_arm_required": False}],
    "group": {"outer": {"entities": ["group.inner"]}, "inner": {"entities": ["cover.big"]}},
    "scene": [
        {"name": "Reading", "entities": {"light.desk": "on"}},
        {"name": "Welcome", "entities": {"light.desk": "on", "lock.front_door": "unlocked"}},
    ],
    "script": {"let_in": {"sequence": [UNLOCK]}},
}


async def furnish(hass: core.HomeAssistant) -> str:
    """Returns the id of the device that the lock is part of."""
    lock.LOCK_UNLOCK_DELAY = 0
    front_door = lock.DemoLock("Front door", "locked")
    front_door._attr_unique_id = "front"
    shopping = todo.TodoListEntity()
    shopping._attr_unique_id, shopping._attr_todo_items = "shopping", [todo.TodoItem("milk", "1")]
    things = {
        "todo.shopping": (shopping, "Hall"),
        "light.desk": (light.DemoLight("desk", "Desk", False), "书房"),
        "light.porch": (light.DemoLight("porch", "Porch", False), "Garage"),
        "cover.blind": (cover.DemoCover(hass, "blind", "Blind", device_class="blind"), "书房"),
        "cover.big": (cover.DemoCover(hass, "big", "Big", device_class="garage"), "Garage"),
        "lock.front_door": (front_door, "Hall"),
        "switch.strike": (switch.DemoSwitch("strike", "Strike", False, False), "Hall"),
        "switch.relay": (switch.DemoSwitch("relay", "Relay", False, False), "Hall"),
        "notify.phone": (notify.DemoNotifyEntity("phone", "Phone"), "Hall"),
    }
    areas, entities = area_registry.async_get(hass), entity_registry.async_get(hass)
    for entity_id, (entity, area) in things.items():
        entity.entity_id, entity._attr_has_entity_name, entity._attr_device_info = entity_id, False, None
        await hass.data["entity_components"][entity_id.split(".")[0]].async_add_entities([entity])
        entities.async_update_entity(entity_id, area_id=areas.async_get_or_create(area).id)

    entry = config_entries.ConfigEntry(
        domain="demo",
        title="Demo",
        source="user",
        version=1,
        minor_version=1,
        unique_id=None,
        data={},
        options={},
        discovery_keys={},
        subentries_data=[],
    )
    # Adding it in the usual way would set up all of the demo, with its speech and cameras.
    hass.config_entries._entries[entry.entry_id] = entry
    devices = device_registry.async_get(hass)
    door = devices.async_get_or_create(config_entry_id=entry.entry_id, identifiers={("demo", "door")})
    for entity_id in ["lock.front_door", "switch.strike"]:
        entities.async_update_entity(entity_id, device_id=door.id)
    return str(door.id)


async def issue_token(hass: core.HomeAssistant, group: str) -> str:
    user = await hass.auth.async_create_user(group, group_ids=[f"system-{group}"])
    refresh = await hass.auth.async_create_refresh_token(
        user, client_name=group, token_type="long_lived_access_token", access_token_expiration=timedelta(1)
    )
    return str(hass.auth.async_create_access_token(refresh))


async def main() -> None:
    folder, port = Path(sys.argv[1]), int(sys.argv[2])
    # It would learn its own address from the route to a public one.
    network.async_get_source_ip = lambda _: LOOPBACK
    # To describe a service it would import every kind of device, with the packages for speech and video.
    service._base_components = lambda: {name: getattr(components, name) for name in INTEGRATIONS}
    hass = core.HomeAssistant(str(folder))
    loader.async_setup(hass)
    hass.config.skip_pip = True
    config = {"http": {"server_host": LOOPBACK, "server_port": port}, **INTEGRATIONS}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    # It would fall back to every interface if the port were taken, or after five minutes.
    HTTPConfigStore.async_get_fallback_config = lambda *_: sys.exit("the port is taken")
    HTTPConfigStore.async_schedule_revert_to_stable = lambda _: None
    for name in config:
        if not await setup.async_setup_component(hass, name, config):
            sys.exit(f"{name} could not be set up")
    tokens = {group: await issue_token(hass, group) for group in ["admin", "users"]}
    (folder / "about.json").write_text(json.dumps({**tokens, "door": await furnish(hass)}))
    await hass.async_run(attach_signals=False)


if __name__ == "__main__":
    asyncio.run(main())
