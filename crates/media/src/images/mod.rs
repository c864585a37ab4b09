//! Pictures: scaling them for models, `vision_analyze` and `image_generate`.
//!
//! Nothing here asks a model what a picture shows. A tool returns the picture, and the core has it looked at.

mod analyze;
mod fal;
mod generate;
mod openai;
mod scale;
mod service;
mod settings;
mod source;

pub use analyze::vision_analyze;
pub use generate::{Meter, image_generate};
pub use scale::{fit, fit_bytes};
pub use service::Service;
pub use settings::Settings;
pub use source::Reach;
