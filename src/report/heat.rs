//! A matrix as an inline PNG, a pixel a cell. Size is shown by opacity, so one image suits both a
//! light page and a dark one.

use base64::Engine;
use maud::{Markup, html};

use crate::math::Matrix;

/// Shades on each side of zero.
const SHADES: u8 = 24;

/// The colours of `.below`, `.above` and `.missing` in `style.css`.
const BELOW: [u8; 3] = [0x2b, 0x74, 0xe0];
const ABOVE: [u8; 3] = [0xe8, 0x59, 0x0c];
const MISSING: [u8; 3] = [0x6b, 0x72, 0x80];

/// `cells`, which has some, at full colour from a size of `limit` on. NaN is missing.
pub fn image(title: &str, cells: &Matrix, limit: f32) -> Markup {
    let shades = f32::from(SHADES);
    let shade = |cell: &f32| match cell.is_nan() {
        true => 2 * SHADES + 1,
        false => (shades * (1.0 + (cell / limit).clamp(-1.0, 1.0)) + 0.5) as u8,
    };
    let palette = (0..=2 * SHADES).map(|shade| if shade < SHADES { BELOW } else { ABOVE });
    let opacity = (0..=2 * SHADES).map(|shade| (255.0 * f32::from(shade.abs_diff(SHADES)) / shades) as u8);

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, cells.cols() as u32, cells.rows() as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.chain([MISSING]).flatten().collect::<Vec<u8>>());
    encoder.set_trns(opacity.collect::<Vec<u8>>());
    encoder.set_compression(png::Compression::Fast);
    let pixels: Vec<u8> = cells.values().iter().map(shade).collect();
    encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(&pixels))
        .expect("an image with some pixels always encodes into memory");
    let data = base64::engine::general_purpose::STANDARD.encode(bytes);
    html! { img.heat alt=(title) src={ "data:image/png;base64," (data) }; }
}
