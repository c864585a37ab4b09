//! Says who looks at images and who makes them. No picture is sent or made, as either costs money.

use talaria_core::ImageInputMode;
use talaria_models::Target;
use talaria_protocol::{ModelChoice, ModelError};

use super::{Report, Verdict};
use crate::config::Loaded;
use crate::features::images::service;
use crate::models::ConfiguredModels;

const CURE: &str = "name a model that sees with `talaria config set auxiliary.vision.model MODEL`";

/// To be run after the models' own checks, which learn what their servers say.
pub async fn check(loaded: &Loaded, report: &mut Report) {
    let models = ConfiguredModels::new(&loaded.home, loaded);
    if let Some((verdict, text)) = eyes(loaded, &models).await {
        report.add(verdict, "vision", text);
    }
    let (verdict, text) = match service(loaded, models.http()) {
        Ok(service) => {
            let model = if service.model.is_empty() { "the server's own model" } else { &service.model };
            (Verdict::Ok, format!("{model} at {} is set up; no picture was made to try it", service.place()))
        }
        Err(cause) if loaded.config.image_gen.is_chosen() => {
            (Verdict::Warning, format!("not offered: {cause}"))
        }
        Err(cause) => (Verdict::Skipped, format!("not offered: {cause}")),
    };
    report.add(verdict, "image_generate", text);
}

/// `None` if there is no main model, which has been said.
async fn eyes(Loaded { config, .. }: &Loaded, models: &ConfiguredModels) -> Option<(Verdict, String)> {
    let sight = |target: Result<Target, ModelError>| match target.ok()? {
        Target::Remote(endpoint) => {
            Some((endpoint.info.name.clone(), endpoint.sees(models.resolver().facts)))
        }
        Target::BuiltIn(_) => Some(("the built-in model".to_owned(), Some(false))),
        Target::Cloud(_) | Target::Nothing => None,
    };
    let (name, sees) = sight(models.resolve(&ModelChoice::default()).await)?;
    let other = match config.auxiliary.named().find(|(task, _)| *task == "vision") {
        Some((_, entry)) => sight(models.resolver().resolve_entry(entry).await),
        None => None,
    };
    Some(match (config.agent.image_input_mode, sees, other) {
        (ImageInputMode::Native, ..) => {
            (Verdict::Ok, format!("{name} is sent them, by `agent.image_input_mode`"))
        }
        (ImageInputMode::Auto, Some(true), _) | (_, Some(true), None) => {
            (Verdict::Ok, format!("{name} sees images"))
        }
        (.., Some((other, Some(false)))) => (Verdict::Warning, format!("{other} cannot see images; {CURE}")),
        (.., Some((other, _))) => (Verdict::Ok, format!("{other} puts images into words for {name}")),
        (_, Some(false), None) => (Verdict::Skipped, format!("{name} cannot see images; {CURE}")),
        (_, None, None) => {
            (Verdict::Skipped, format!("{name} is sent images; if it cannot see them, {CURE}"))
        }
    })
}
