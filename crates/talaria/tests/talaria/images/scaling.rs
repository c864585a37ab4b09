//! What a model is sent of a picture that is too large, on its side, or broken.

use image::{GenericImageView, ImageFormat, Rgba, RgbaImage};
use serde_json::json;
use talaria_media::images::fit_bytes;
use talaria_testkit::{call, say};

use super::{flag, png, shown};
use crate::world::{World, has};

fn sent(file: &[u8]) -> Vec<u8> {
    let world = World::new([say("Seen.")]);
    world.write("图", file);
    world.run(&["-z", "What?", "--image", "图"]).ok();
    shown(&world.model.last_request()).remove(0)
}

/// A JPEG whose EXIF data says how it is to be turned.
fn turned(width: u32, height: u32, orientation: u8) -> Vec<u8> {
    let jpeg = flag(width, height, ImageFormat::Jpeg);
    let exif = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [&jpeg[..2], exif, &[orientation, 0, 0, 0, 0, 0, 0], &jpeg[2..]].concat()
}

/// A few bytes that claim 65535 pixels a side.
fn bomb() -> Vec<u8> {
    let mut gif = flag(2, 2, ImageFormat::Gif);
    gif[6..10].fill(0xff);
    gif
}

#[test]
fn a_picture_that_fits_keeps_its_bytes() {
    for file in [png(1568, 20), png(2400, 20), turned(40, 20, 1)] {
        assert_eq!(sent(&file), file);
    }
}

#[test]
fn a_large_picture_of_a_tool_is_scaled_and_the_model_is_told_by_how_much() {
    let read = |path: &str| call("read_file", json!({ "path": path }));
    let world = World::new([read("wide.png"), read("long.png"), say("Seen.")]);
    world.write("wide.png", png(1600, 800));
    world.write("long.png", png(10, 15_360));
    world.ask("What?");
    let sizes = shown(&world.model.last_request()).into_iter();
    let sizes: Vec<_> = sizes.map(|bytes| image::load_from_memory(&bytes).unwrap().dimensions()).collect();
    assert_eq!(sizes, [(1568, 784), (5, 7680)]);
    has(&world.results()[0], &["scaled from 1600x800 to 1568x784", "\"is_image\":true"]);
}

#[test]
fn a_photo_is_turned_upright() {
    // Where the red quarter ends up, in a picture that is then 20 by 40.
    for (orientation, red) in [(6, (15, 10)), (8, (5, 30)), (5, (5, 10))] {
        let picture = image::load_from_memory(&sent(&turned(40, 20, orientation))).unwrap();
        assert_eq!(picture.dimensions(), (20, 40));
        for at in [(5, 10), (15, 10), (5, 30), (15, 30)] {
            assert_eq!(picture.get_pixel(at.0, at.1)[1] < 100, at == red, "{orientation} at {at:?}");
        }
    }
}

#[test]
fn webp_becomes_png_and_what_is_transparent_becomes_white() {
    let mut webp = std::io::Cursor::new(Vec::new());
    RgbaImage::from_fn(2, 1, |x, _| Rgba([0, 0, 0, 255 * x as u8]))
        .write_to(&mut webp, ImageFormat::WebP)
        .unwrap();
    let picture = image::load_from_memory_with_format(&sent(webp.get_ref()), ImageFormat::Png).unwrap();
    assert_eq!(picture.to_rgb8().into_raw(), [255, 255, 255, 0, 0, 0]);
}

#[test]
fn a_decompression_bomb_is_refused_unopened() {
    let world = World::new([call("read_file", json!({ "path": "bomb.gif" })), say("It is too large.")]);
    world.write("bomb.gif", bomb());
    world.run(&["-z", "What?", "--image", "bomb.gif"]).fails_with(&["bomb.gif", "too many"]);
    world.ask("Read it");
    has(&world.results()[0]["error"], &["too many"]);
    assert_eq!(shown(&world.model.last_request()).len(), 0);
}

#[tokio::test]
async fn a_damaged_picture_is_refused_or_comes_out_stable() {
    let mut random = fastrand::Rng::with_seed(11);
    let files = [png(9, 7), turned(9, 7, 6), flag(9, 7, ImageFormat::Gif), flag(9, 7, ImageFormat::WebP)];
    let mut refused = 0;
    for round in 0..200 {
        let mut file = files[round % files.len()].clone();
        let at = random.usize(..file.len());
        match random.bool() {
            true => file[at] ^= 1 << random.u8(..8),
            false => file.truncate(at),
        }
        match fit_bytes(file).await {
            Ok((image, _)) => assert_eq!(talaria_media::images::fit(image.clone()).await, Ok((image, None))),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 10, "{refused}");
}
