//! Starts a plugin's process within its bounds, has it load, and vets what it registered.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_protocol::processes::{Launch, Stdin};
use talaria_protocol::{Access, Confinement};

use crate::registered::RegisteredTool;
use crate::wire::{Caller, Connection, Failure};
use crate::{Enclosure, Plugin, Registered, embedded, file_name};

pub(crate) async fn launch(plugin: &Arc<Plugin>) -> Result<(Connection, Value), String> {
    let (setup, found, entry) = (&plugin.shared.setup, &plugin.found, &plugin.entry);
    if let Some(flaw) = &found.flaw {
        return Err(flaw.clone());
    }
    let unwritable = |error| format!("cannot write in {}: {error}", setup.state().display());
    let host = embedded::unpack(&setup.state()).map_err(unwritable)?;
    let data = setup.state().join("data").join(file_name(&found.name));
    if entry.is_narrowed() {
        std::fs::create_dir_all(&data).map_err(unwritable)?;
    }
    let Enclosure { processes, mut bounds, cwd } = setup.site.enclose(entry, &data)?;
    let mut config = setup.config.clone();
    if entry.is_narrowed() {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        for code in [&host].into_iter().chain(&found.folder).chain(&found.environment) {
            bounds.paths.raise(&real(code), Access::Read);
            bounds.paths.lower(&real(code), Access::Read);
        }
        bounds.paths.raise(&real(&data), Access::Write);
        if let Some(gap) = processes.gap(&bounds).filter(|_| bounds.confinement == Confinement::Strict) {
            return Err(format!("it {gap}; to run it all the same, grant it `unconfined`"));
        }
        // The rest may hold keys.
        config =
            json!({ "plugins": { "entries": { &found.name: config["plugins"]["entries"][&found.name] } } });
    }

    let words =
        [found.python(&setup.settings), host.join("main.py")].map(|word| word.to_string_lossy().into_owned());
    let command = shlex::try_join(words.iter().map(String::as_str)).map_err(|error| error.to_string())?;
    // Version managers choose a Python by files in the current folder, which the agent may have written.
    let launch = Launch { script: format!("exec {command}"), cwd: host.clone(), stdin: Stdin::Pipe };
    let process = processes.start(launch, &bounds).await.map_err(|error| error.to_string())?;
    let connection = Connection::new(plugin, processes, process);
    let params = json!({
        "name": found.name,
        "how": found.loader,
        "folder": found.folder.as_deref().map(Path::to_string_lossy),
        "manifest": found.manifest,
        "profile": setup.profile,
        "cwd": cwd.to_string_lossy(),
        "home": if entry.is_narrowed() { &data } else { &setup.home }.to_string_lossy(),
        "program": setup.program.as_deref().filter(|_| !entry.is_narrowed()).map(Path::to_string_lossy),
        "config": config,
        "debug": setup.debug,
    });
    match connection.request("load", &params, Caller::Nobody).await {
        Ok(described) => Ok((connection, described)),
        Err(Failure::Raised(cause)) if cause.starts_with("ModuleNotFoundError") && found.folder.is_some() => {
            Err(format!(
                "{cause}; name the package under `pip_dependencies` in its plugin.yaml, and run `talaria plugins install {}`",
                found.folder.as_deref().unwrap_or(&host).display()
            ))
        }
        Err(Failure::Raised(cause) | Failure::Ended(cause)) => Err(cause),
    }
}

/// Drops what the plugin may not have. Its process is not trusted to, as it may be narrowed.
pub(crate) fn vet(plugin: &Plugin, registered: &mut Registered) {
    crate::hooks::vet(plugin, registered);
    let Registered { tools, replacements, skills, notes, folder, .. } = registered;
    let replaces = |tool: &mut RegisteredTool| {
        tool.overrides && plugin.entry.allow_tool_override && plugin.shared.is_built_in(&tool.name)
    };
    *replacements = tools.extract_if(.., replaces).collect();
    tools.retain(|tool| {
        let is_taken = plugin.shared.is_reserved(&tool.name) || tool.name.starts_with('/');
        if is_taken {
            let why = match tool.overrides && plugin.shared.is_built_in(&tool.name) {
                true => {
                    "it replaces the built-in one only after `talaria plugins enable --allow-tool-override`"
                }
                false => "a plugin cannot take a built-in name",
            };
            notes.push(format!("the tool `{}` is left out, as {why}", tool.name));
        }
        !is_taken
    });
    let found = &plugin.found;
    let own = found.folder.as_ref().or(found.environment.as_ref());
    let own = own
        .or(folder.as_ref().filter(|_| !plugin.entry.is_narrowed()))
        .and_then(|own| own.canonicalize().ok());
    for skill in skills {
        let real = skill.folder.take().and_then(|folder| folder.canonicalize().ok());
        skill.folder = real.filter(|real| own.as_ref().is_some_and(|own| real.starts_with(own)));
    }
}
