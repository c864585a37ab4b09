//! Pictures: who looks at them, how they are scaled, and making them.

pub mod making;
mod scaling;
mod seeing;

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, Rgb, RgbImage};
use talaria_testkit::Received;

/// Red in its top left quarter, and white elsewhere.
fn flag(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let colour = |x, y| Rgb(if x < width / 2 && y < height / 2 { [255, 0, 0] } else { [255; 3] });
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::from_fn(width, height, colour).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub fn png(width: u32, height: u32) -> Vec<u8> {
    flag(width, height, ImageFormat::Png)
}

fn data_url(bytes: &[u8]) -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(bytes))
}

/// The pictures in a request, oldest first.
fn shown(request: &Received) -> Vec<Vec<u8>> {
    let parts = request.messages().iter().filter_map(|message| message["content"].as_array()).flatten();
    let urls = parts.filter_map(|part| part["image_url"]["url"].as_str());
    urls.map(|url| BASE64_STANDARD.decode(url.split_once(',').unwrap().1).unwrap()).collect()
}
