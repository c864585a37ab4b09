//! Finds the files of a model that a setting names: in a folder, in the cache, or else on the hub.

use talaria_net::Http;
use talaria_protocol::{ModelError, Watch};

use crate::files::Files;
use crate::spec::Spec;
use crate::{Opener, Options, hub, memory};

pub struct Wanted<'a> {
    /// A hub repository or a folder.
    pub model: &'a str,
    pub options: &'a Options,
    /// The setting that names it, and the one that would name a provider instead.
    pub setting: &'static str,
    pub provider_setting: &'static str,
}

impl Wanted<'_> {
    pub fn is_on_disk(&self) -> bool {
        match Spec::parse(self.model) {
            Ok(Spec::Hub(repo)) => hub::Cache::new(&self.options.cache_dir, &repo).find().is_some(),
            Ok(Spec::Path(_)) | Err(_) => true,
        }
    }

    pub async fn obtain(&self, http: &Http, watch: Watch<'_>) -> Result<Files, ModelError> {
        let Self { model, options, setting, provider_setting } = self;
        let repo = match Spec::parse(model) {
            Ok(Spec::Path(path)) => return Files::at(&path),
            Ok(Spec::Hub(repo)) => repo,
            Err(_) => {
                return Err(ModelError::permanent(format!(
                    "`{model}` is neither a folder nor a hub repository; set `{setting}` to one of \
                     those, or set `{provider_setting}` to whoever serves it"
                )));
            }
        };
        let cache = hub::Cache::new(&options.cache_dir, &repo);
        if let Some(files) = cache.find() {
            return Ok(files);
        }
        if options.offline {
            return Err(ModelError::permanent(format!(
                "{model} is not on disk and downloads are off; unset HF_HUB_OFFLINE, or set `{setting}` to a folder"
            )));
        }
        let opener = Opener { options, http, watch, memory: memory::available(options) };
        Ok(hub::fetch(&opener, &repo, &cache).await?)
    }
}
