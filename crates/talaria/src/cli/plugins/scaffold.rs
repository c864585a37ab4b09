//! `talaria plugins new`.

use anyhow::{Context, Result, ensure};
use talaria_plugins::discovery;

use super::Shelf;
use crate::cli::output;

const MANIFEST: &str =
    "name: \"PLUGIN\"\nversion: 0.1.0\ndescription: Greets people.\npip_dependencies: []\n";
const CODE: &str = r#"import json

SCHEMA = {
    "name": "TOOL",
    "description": "Greet someone by name.",
    "parameters": {
        "type": "object",
        "properties": {"name": {"type": "string", "description": "Whom to greet."}},
        "required": ["name"],
    },
}


def greet(args, **kwargs):
    return json.dumps({"greeting": f"Hello, {args['name']}!"})


def register(ctx):
    ctx.register_tool(name="TOOL", toolset="PLUGIN", schema=SCHEMA, handler=greet)
"#;

pub fn run(shelf: &Shelf, name: &str) -> Result<()> {
    ensure!(discovery::is_name(name), "a plugin's name {}", discovery::NAME_RULE);
    let folder = shelf.plugins.setup().folder().join(name);
    let is_taken =
        folder.exists() || shelf.find(name).is_ok_and(|found| found.source != discovery::Source::Python);
    ensure!(!is_taken, "there is a plugin `{name}` already; choose another name");
    let tool = format!("{}_greet", name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let tool = tool.trim_start_matches('_');
    let fill = |text: &str| text.replace("TOOL", tool).replace("PLUGIN", name);
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(folder.join("plugin.yaml"), fill(MANIFEST)))
        .and_then(|()| std::fs::write(folder.join("__init__.py"), fill(CODE)))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(output::print(format!(
        "Wrote {}. Try it:\n  talaria plugins enable {name}\n  talaria plugins call {tool} '{{\"name\": \"Mei\"}}'",
        folder.display()
    ))?)
}
