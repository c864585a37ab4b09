//! `vision_analyze`, and `image_generate` where a service is set up for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use talaria_media::images::{Meter, Reach, Service, image_generate, vision_analyze};
use talaria_net::{Http, Url};
use talaria_protocol::files::Files;
use talaria_protocol::{Charge, ToolCx, ToolError};
use talaria_tools::files::picture;
use talaria_tools::web::Downloader;

use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> anyhow::Result<()> {
    let (http, files) = (kit.models.http(), kit.files.clone());
    let reach = Arc::new(Pictures { files, web: Downloader::new(http.clone(), loaded.config.web.clone()) });
    kit.toolsets.tools.push(vision_analyze(reach.clone()));
    // What is missing is for `talaria doctor` to say.
    if let Ok(service) = service(loaded, http) {
        kit.toolsets.tools.push(image_generate(service, reach, Box::new(kit.models.clone())));
    }
    Ok(())
}

/// The service that makes pictures, or why there is none.
pub fn service(Loaded { config, env, .. }: &Loaded, http: &Http) -> Result<Service, String> {
    let service = Service::of(&config.image_gen, &|name| env.get(name), http)?;
    if config.local_only && !service.is_local() {
        return Err(format!("{} is not local, so `local_only` keeps it from being used", service.place()));
    }
    Ok(service)
}

struct Pictures {
    files: Arc<dyn Files>,
    web: Downloader,
}

#[async_trait]
impl Reach for Pictures {
    fn path(&self, written: &str, cx: &ToolCx) -> Result<PathBuf, ToolError> {
        picture::resolve(self.files.clone(), written, cx)
    }

    fn url(&self, written: &str) -> Result<Url, ToolError> {
        Downloader::url(written)
    }

    async fn read(&self, path: &Path, cx: &ToolCx) -> Result<Vec<u8>, String> {
        let (files, path, cx) = (self.files.clone(), path.to_owned(), cx.clone());
        let read = tokio::task::spawn_blocking(move || picture::read(files, &path, &cx)).await;
        read.map_err(|error| error.to_string())?.map_err(|error| error.message)
    }

    async fn fetch(&self, url: &Url, cx: &ToolCx) -> Result<Vec<u8>, String> {
        self.web.get(url.clone(), cx).await
    }
}

impl Meter for ConfiguredModels {
    fn admit(&self) -> Result<(), String> {
        self.day_stop()?.map_or(Ok(()), Err)
    }

    fn charge(&self, charge: &Charge) -> Result<(), String> {
        self.record("image_generate", charge)
    }
}
