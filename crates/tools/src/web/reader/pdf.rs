//! The text of a PDF, page by page, in the order in which it is drawn.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::{self, Array, Dict};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, SoftMask, interpret_page,
};
use talaria_net::Url;

use super::lines::{self, Letter, Lines};

/// A glyph's size in its own units.
const EM: f64 = 1000.0;
const BROKEN: &str = "the PDF is broken";

/// The title and the content.
pub(super) fn convert(bytes: Vec<u8>) -> Result<(String, String), String> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => "the PDF needs a password",
        LoadPdfError::Invalid => BROKEN,
    })?;
    if pdf.pages().is_empty() {
        return Err(BROKEN.to_owned());
    }
    let cache = InterpreterCache::new();
    let mut pages = Vec::new();
    for page in pdf.pages().iter() {
        let (width, height) = page.render_dimensions();
        let area = Rect::new(0.0, 0.0, width.into(), height.into());
        let mut context =
            Context::new(Affine::IDENTITY, area, &cache, pdf.xref(), InterpreterSettings::default());
        let mut lines = Lines::default();
        interpret_page(page, &mut context, &mut lines);
        pages.push((lines.finish(), links(page)));
    }
    let all = || pages.iter().flat_map(|(lines, _)| lines);
    let letters = || all().flat_map(|line| line.text.chars()).filter(|c| !c.is_whitespace());
    if letters().filter(|c| *c == char::REPLACEMENT_CHARACTER).count() * 2 >= letters().count() {
        return Err("the PDF has no text that can be read; it may be a scan, which needs OCR".to_owned());
    }
    let usual_size = lines::usual_size(all());
    let shown = pages.iter().zip(1..).map(|((lines, links), number)| {
        let text = if lines.is_empty() { "(no text)".to_owned() } else { lines::markdown(lines, usual_size) };
        format!("[Page {number} of {}]\n\n{text}{links}", pages.len())
    });
    // PDF's own encoding is close to this one, and a BOM overrules it.
    let title = encoding_rs::WINDOWS_1252.decode(pdf.metadata().title.as_deref().unwrap_or_default()).0;
    Ok((title.into_owned(), shown.collect::<Vec<_>>().join("\n\n")))
}

fn links(page: &Page<'_>) -> String {
    let Some(annotations) = page.raw().get::<Array<'_>>(b"Annots") else { return String::new() };
    let mut links: Vec<String> = annotations
        .iter::<Dict<'_>>()
        .filter_map(|annotation| annotation.get::<Dict<'_>>(b"A")?.get::<object::String<'_>>(b"URI"))
        .filter_map(|target| Url::parse(&String::from_utf8_lossy(target.as_bytes())).ok())
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .map(|url| format!("<{url}>"))
        .collect();
    links.dedup();
    if links.is_empty() { String::new() } else { format!("\n\nLinks: {}", links.join(" ")) }
}

impl<'a> Device<'a> for Lines {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let place = props.transform * glyph.transform();
            let start = place * Point::ZERO;
            let along = |x: f64, y: f64| -> Vec2 { place * Point::new(x, y) - start };
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let (forward, advance) = match run.writing_mode() {
                WritingMode::Horizontal => (along(1.0, 0.0), along(width.map_or(EM / 2.0, f64::from), 0.0)),
                WritingMode::Vertical => (along(0.0, -1.0), along(0.0, -EM)),
            };
            let text = match glyph.as_unicode() {
                Some(BfString::Char(letter)) => letter.into(),
                Some(BfString::String(letters)) => letters,
                None => char::REPLACEMENT_CHARACTER.into(),
            };
            // A Type 3 font has units of its own, so its glyphs can be wider than its size.
            let size = along(0.0, EM).length().max(advance.length() * 0.8);
            self.push(Letter { text, start, end: start + advance, forward: forward.normalize(), size });
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode) {}
    fn pop_transparency_group(&mut self) {}
}
