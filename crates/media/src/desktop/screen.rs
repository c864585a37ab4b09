//! Screenshots, and the scale between them and the screen.

use std::io::Cursor;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use image::imageops::FilterType;
use image::{DynamicImage, RgbImage, RgbaImage};
use talaria_protocol::Image;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConnectionExt as _, ImageFormat, ImageOrder};

use super::display::{Display, Fault};
use super::pointer::Place;

/// Providers shrink a larger picture unasked, which would shift what the model points at.
const MAX_PIXELS: f64 = 1_150_000.0;
/// A screenshot that is larger as a PNG, as one of a photograph is, becomes a JPEG.
const MAX_PNG: usize = 1_000_000;
const STILL_FOR: Duration = Duration::from_millis(150);
/// A video never comes to rest.
const LONGEST_SETTLING: Duration = Duration::from_secs(2);

/// The sizes of the screen and of its screenshots.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Scale {
    pub screen: (u16, u16),
    pub shot: (u16, u16),
}

impl Scale {
    pub fn of(display: &Display, max_side: u16) -> Result<Self, Fault> {
        let root = display.x.get_geometry(display.root)?.reply()?;
        let screen = (root.width.max(1), root.height.max(1));
        let (width, height) = (f64::from(screen.0), f64::from(screen.1));
        let factor =
            (f64::from(max_side) / width.max(height)).min((MAX_PIXELS / width / height).sqrt()).min(1.0);
        let side = |length: f64| ((length * factor).round() as u16).max(1);
        Ok(Self { screen, shot: (side(width), side(height)) })
    }

    /// The middle of what that pixel of the screenshot shows.
    pub fn on_screen(self, place: Place) -> Result<Place, Fault> {
        let along = |at: i16, shot: u16, screen: u16| {
            let (at, shot, screen) = (i64::from(at), i64::from(shot), i64::from(screen));
            i16::try_from((2 * at + 1) * screen / (2 * shot)).ok().filter(|_| at < shot)
        };
        match (along(place.0, self.shot.0, self.screen.0), along(place.1, self.shot.1, self.screen.1)) {
            (Some(x), Some(y)) => Ok(Place(x, y)),
            _ => Err(Fault(format!(
                "{place} is outside the screenshot, which is {}×{}, so nothing was done",
                self.shot.0, self.shot.1
            ))),
        }
    }

    pub fn in_shot(self, x: i64, y: i64) -> [i64; 2] {
        let along = |at: i64, shot: u16, screen: u16| at * i64::from(shot) / i64::from(screen);
        [along(x, self.shot.0, self.screen.0), along(y, self.shot.1, self.screen.1)]
    }
}

/// With `settled`, it first waits for the screen to stop changing.
pub(super) fn take(display: &Display, scale: Scale, settled: bool) -> Result<Image, Fault> {
    let (unusual, (width, height)) =
        ("the display's colours cannot be read; it needs a depth of 24 bits", scale.screen);
    let channels = channels(display).ok_or_else(|| Fault::new(unusual))?;
    let grab = || -> Result<Vec<u8>, Fault> {
        let asked =
            display.x.get_image(ImageFormat::Z_PIXMAP, display.root, 0, 0, width, height, u32::MAX)?;
        asked.reply().map(|reply| reply.data).map_err(|error| {
            Fault(format!("{}; under Wayland, X11 programs cannot see the screen", Fault::from(error).0))
        })
    };
    let (mut pixels, deadline) = (grab()?, Instant::now() + LONGEST_SETTLING);
    while settled && Instant::now() < deadline {
        display.pause(STILL_FOR)?;
        let before = std::mem::replace(&mut pixels, grab()?);
        if before == pixels {
            break;
        }
    }
    // Scaling treats the channels alike, so they are put in order afterwards, when there are fewer.
    let whole =
        RgbaImage::from_raw(width.into(), height.into(), pixels).ok_or_else(|| Fault::new(unusual))?;
    let (width, height) = (scale.shot.0.into(), scale.shot.1.into());
    let scaled = DynamicImage::from(whole).resize_exact(width, height, FilterType::Triangle).into_bytes();
    let mut ordered = Vec::with_capacity(scaled.len() / 4 * 3);
    for pixel in scaled.chunks_exact(4) {
        ordered.extend_from_slice(&[pixel[channels[0]], pixel[channels[1]], pixel[channels[2]]]);
    }
    encode(&RgbImage::from_raw(width, height, ordered).ok_or_else(|| Fault::new(unusual))?.into())
}

/// Which of a pixel's four bytes are its red, green and blue.
fn channels(display: &Display) -> Option<[usize; 3]> {
    let (setup, screen) = (display.x.setup(), &display.screen);
    setup
        .pixmap_formats
        .iter()
        .find(|format| format.depth == screen.root_depth && format.bits_per_pixel == 32)?;
    let mut visuals = screen.allowed_depths.iter().flat_map(|depth| &depth.visuals);
    let visual = visuals.find(|visual| visual.visual_id == screen.root_visual)?;
    let byte = |mask: u32| {
        let place = (0..4).find(|place| mask == 0xff << (8 * place))?;
        Some(if setup.image_byte_order == ImageOrder::LSB_FIRST { place } else { 3 - place })
    };
    Some([byte(visual.red_mask)?, byte(visual.green_mask)?, byte(visual.blue_mask)?])
}

fn encode(picture: &DynamicImage) -> Result<Image, Fault> {
    let write = |format| {
        let mut bytes = Cursor::new(Vec::new());
        picture
            .write_to(&mut bytes, format)
            .map_err(|error| Fault(format!("cannot encode the screenshot: {error}")))?;
        Ok::<_, Fault>((format, bytes.into_inner()))
    };
    let (format, bytes) = match write(image::ImageFormat::Png)? {
        (_, bytes) if bytes.len() > MAX_PNG => write(image::ImageFormat::Jpeg)?,
        small => small,
    };
    Ok(Image { media_type: format.to_mime_type().to_owned(), base64: STANDARD.encode(bytes).into() })
}
