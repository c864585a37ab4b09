//! Brings a picture to a size and format that every provider takes, the right way up.
//!
//! Invariant: no pixel is decoded before the header has shown that all of them fit in memory. A picture
//! that needs no change keeps its bytes, so fitting twice changes nothing.

use std::io::Cursor;

use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageReader, RgbImage};
use talaria_protocol::{Image, MAX_IMAGE_BYTES, Scaled, image_type, text};

/// Room for a phone's 108-megapixel photo.
const MAX_PIXELS: u64 = 110_000_000;
const MAX_DECODED_BYTES: u64 = MAX_PIXELS * 4;
/// A long screenshot keeps this width, or its text could not be read.
const NARROWEST: f64 = 768.0;
/// Providers refuse a side of more than 8000.
const LONGEST: f64 = 7680.0;
const JPEG_QUALITIES: [u8; 3] = [85, 70, 45];
const PNG: &str = "image/png";
const JPEG: &str = "image/jpeg";

#[derive(Clone, Copy)]
pub(super) struct Room {
    side: u32,
    bytes: usize,
}

/// Providers scale down anything larger themselves. A dozen of these fit in one request.
const TO_BE_SEEN: Room = Room { side: 1568, bytes: 1_500_000 };
pub(super) const TO_BE_EDITED: Room = Room { side: 3072, bytes: 8_000_000 };

pub(super) struct Picture {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
    pub scaled: Option<Scaled>,
}

/// The image as a model is shown it.
pub async fn fit(image: Image) -> Result<(Image, Option<Scaled>), String> {
    fit_bytes(from_base64(&image.base64)?).await
}

/// The same for a file's content.
pub async fn fit_bytes(bytes: Vec<u8>) -> Result<(Image, Option<Scaled>), String> {
    let Picture { media_type, bytes, scaled } = fit_into(bytes, TO_BE_SEEN).await?;
    Ok((Image { media_type: media_type.to_owned(), base64: BASE64_STANDARD.encode(bytes).into() }, scaled))
}

pub(super) async fn fit_into(bytes: Vec<u8>, room: Room) -> Result<Picture, String> {
    // One at a time, as each may take hundreds of megabytes.
    static DECODING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let turn = DECODING.lock().await;
    let work = move || {
        let _turn = turn;
        convert(bytes, room)
    };
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err("it is damaged; save it again".to_owned()))
}

pub(super) fn from_base64(digits: &str) -> Result<Vec<u8>, String> {
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let digits: Vec<u8> = digits.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    GeneralPurpose::new(&STANDARD, config)
        .decode(digits)
        .map_err(|error| format!("it is not base64: {error}"))
}

pub(super) fn type_of(bytes: &[u8]) -> Result<&'static str, String> {
    image_type(bytes)
        .ok_or_else(|| "it is not a PNG, JPEG, GIF or WebP image; convert it to one of those".into())
}

fn convert(bytes: Vec<u8>, room: Room) -> Result<Picture, String> {
    if bytes.len() > MAX_IMAGE_BYTES {
        return Err(format!("it is larger than {}; scale it down", text::size(MAX_IMAGE_BYTES as u64)));
    }
    let media_type = type_of(&bytes)?;
    let changed = changed(&bytes, media_type, room)?;
    Ok(changed.unwrap_or(Picture { media_type, bytes, scaled: None }))
}

/// `None` if it will do as it is.
fn changed(bytes: &[u8], media_type: &str, room: Room) -> Result<Option<Picture>, String> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(ImageError::from);
    let mut decoder = match reader.and_then(ImageReader::into_decoder) {
        Ok(decoder) => decoder,
        Err(error @ ImageError::Limits(_)) => return Err(unreadable(error)),
        // The provider's decoder may be more forgiving.
        Err(_) if bytes.len() <= room.bytes => return Ok(None),
        Err(error) => return Err(unreadable(error)),
    };
    let from @ (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS || decoder.total_bytes() > MAX_DECODED_BYTES {
        let most = MAX_PIXELS / 1_000_000;
        return Err(format!(
            "it has {width}x{height} pixels, too many to unpack (the most is {most} million)"
        ));
    }
    let (to, orientation) = (size_in(from, room), decoder.orientation().unwrap_or(Orientation::NoTransforms));
    // Models ignore EXIF, and local servers read neither WebP nor animations.
    let is_plain = orientation == Orientation::NoTransforms && [PNG, JPEG].contains(&media_type);
    if is_plain && to == from && bytes.len() <= room.bytes {
        return Ok(None);
    }
    let whole = on_white(DynamicImage::from_decoder(decoder).map_err(unreadable)?);
    let mut picture = DynamicImage::ImageRgb8(shrink(whole, to));
    picture.apply_orientation(orientation);
    let picture = picture.into_rgb8();
    let upright = if picture.dimensions() == to { from } else { (height, width) };
    let scaled = (to != from).then_some(Scaled { from: upright, to: picture.dimensions() });
    let (media_type, bytes) = encode(&picture, media_type != JPEG, room).map_err(unreadable)?;
    Ok(Some(Picture { media_type, bytes, scaled }))
}

fn size_in((width, height): (u32, u32), room: Room) -> (u32, u32) {
    let (long, short) = (f64::from(width.max(height)), f64::from(width.min(height)));
    let factor = (f64::from(room.side) / long).max((NARROWEST / short).min(LONGEST / long)).min(1.0);
    let scale = |side: u32| ((f64::from(side) * factor).round() as u32).max(1);
    (scale(width), scale(height))
}

/// What is transparent often has black below it, on which black lines would be lost.
fn on_white(picture: DynamicImage) -> RgbImage {
    if !picture.has_alpha() {
        return picture.into_rgb8();
    }
    let mut picture = picture.into_rgba8();
    for image::Rgba([red, green, blue, alpha]) in picture.pixels_mut() {
        for channel in [red, green, blue] {
            *channel = 255 - (u16::from(255 - *channel) * u16::from(*alpha) / 255) as u8;
        }
    }
    DynamicImage::ImageRgba8(picture).into_rgb8()
}

fn shrink(picture: RgbImage, (width, height): (u32, u32)) -> RgbImage {
    if picture.dimensions() == (width, height) {
        picture
    } else if picture.width() >= 2 * width {
        // Averaging is as good at this ratio, and needs no copy in floats.
        imageops::thumbnail(&picture, width, height)
    } else {
        imageops::resize(&picture, width, height, FilterType::CatmullRom)
    }
}

/// Text and lines stay sharp in a PNG, so one that is `lossless` stays so if there is room.
fn encode(picture: &RgbImage, lossless: bool, room: Room) -> Result<(&'static str, Vec<u8>), ImageError> {
    let ((width, height), mut bytes) = (picture.dimensions(), Vec::new());
    if lossless {
        PngEncoder::new(&mut bytes).write_image(picture, width, height, ExtendedColorType::Rgb8)?;
        if bytes.len() <= room.bytes {
            return Ok((PNG, bytes));
        }
    }
    for quality in JPEG_QUALITIES {
        bytes.clear();
        let encoder = JpegEncoder::new_with_quality(&mut bytes, quality);
        encoder.write_image(picture, width, height, ExtendedColorType::Rgb8)?;
        if bytes.len() <= room.bytes {
            break;
        }
    }
    Ok((JPEG, bytes))
}

fn unreadable(error: ImageError) -> String {
    match error {
        ImageError::Limits(_) => "it has too many pixels to unpack; scale it down".to_owned(),
        error => format!("it is damaged ({}); save it again", text::preview(&error.to_string(), 200)),
    }
}
