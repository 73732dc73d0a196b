//! Charts as SVG: axes, and marks placed by their values. Colours are classes of `style.css`.

use maud::{Markup, html};

use super::text;

/// The width of a chart in a card, and in a wide one, in pixels.
pub const HALF_WIDTH: f64 = 510.0;
pub const FULL_WIDTH: f64 = 1080.0;

const HEIGHT: f64 = 230.0;

/// Room for the labels, around the marks.
const LEFT: f64 = 46.0;
const RIGHT: f64 = 14.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 38.0;

/// Ticks on an axis, at most.
const MAX_TICKS: usize = 7;

/// Values on a logarithmic axis are kept within this ratio of the largest.
const MAX_LOG_RANGE: f64 = 1e-9;

/// The values that an axis spans, and how it spaces them.
pub struct Axis {
    warp: fn(f64) -> f64,
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Evenly from `low` to `high`, with ticks at round whole numbers.
    pub fn counting(low: f64, high: f64) -> Self {
        let mut steps = (0..18).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10f64.powi(power)));
        let step = steps.find(|step| (high - low) / step < MAX_TICKS as f64).unwrap_or(high);
        let first = (low / step).ceil();
        Self::warped(|value| value, low, high, (0..MAX_TICKS).map(|i| (first + i as f64) * step))
    }

    /// Logarithmic, with a little room around the positive ones of `values`.
    pub fn logarithmic(values: impl Iterator<Item = f64> + Clone) -> Self {
        let values = values.filter(|value| value.is_normal() && *value > 0.0);
        let high = values.clone().reduce(f64::max).unwrap_or(1.0);
        let low = values.fold(high, f64::min).max(MAX_LOG_RANGE * high);
        let low = low / 1.6;
        let high = high * 1.6;
        let decades = (high / low).log10();
        let multiples: &[f64] = match decades {
            ..0.9 => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
            ..2.3 => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let powers = (low.log10().floor() as i32..=high.log10() as i32)
            .step_by((decades / MAX_TICKS as f64).ceil().max(1.0) as usize);
        Self::warped(
            f64::ln,
            low,
            high,
            powers.flat_map(|power| multiples.iter().map(move |m| m * 10f64.powi(power))),
        )
    }

    /// Evenly in `warp`, which rises, with those of `ticks` that it spans.
    pub fn warped(warp: fn(f64) -> f64, low: f64, high: f64, ticks: impl IntoIterator<Item = f64>) -> Self {
        let ticks = ticks.into_iter().filter(|tick| (low..=high).contains(tick));
        Self { warp, low, high, ticks: ticks.map(|tick| (tick, text::tick(tick))).collect() }
    }

    /// The same with other ticks.
    pub fn labelled(self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        Self { ticks: ticks.into_iter().collect(), ..self }
    }

    /// Where `value` lies, from 0 to 1. One outside the axis lies at its end.
    fn share(&self, value: f64) -> f64 {
        let [low, at, high] = [self.low, value.max(self.low).min(self.high), self.high].map(self.warp);
        if high > low { (at - low) / (high - low) } else { 0.5 }
    }
}

/// A pair of axes.
pub struct Plot {
    pub width: f64,
    pub x: Axis,
    pub y: Axis,
}

/// To a tenth of a pixel, which keeps the page small.
pub fn pixel(place: f64) -> f64 {
    (10.0 * place).round() / 10.0
}

/// A picture of this size, which shrinks with the page.
pub fn svg(title: &str, width: f64, height: f64, content: Markup) -> Markup {
    html! { svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(title) { (content) } }
}

/// A round dot at each of these pixels.
pub fn dots(class: &str, places: impl IntoIterator<Item = (f64, f64)>) -> Markup {
    let path: String = places.into_iter().map(|(x, y)| format!("M{} {}h0", pixel(x), pixel(y))).collect();
    html! { @if !path.is_empty() { path class={ "dots " (class) } d=(path) {} } }
}

/// Each class's colour and its meaning.
pub fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { p.legend { @for (class, meaning) in entries { span { i class={ "swatch " (class) } {} (meaning) } } } }
}

impl Plot {
    pub fn x(&self, value: f64) -> f64 {
        pixel(LEFT + self.x.share(value) * (self.width - LEFT - RIGHT))
    }

    pub fn y(&self, value: f64) -> f64 {
        pixel(HEIGHT - BOTTOM - self.y.share(value) * (HEIGHT - TOP - BOTTOM))
    }

    /// The axes, named `across` and `up`, around `marks`.
    pub fn draw(&self, across: &str, up: &str, marks: Markup) -> Markup {
        let right = self.width - RIGHT;
        let floor = HEIGHT - BOTTOM;
        let content = html! {
            @for (value, label) in &self.y.ticks {
                path.grid d=(format!("M{LEFT} {}H{right}", self.y(*value))) {}
                text.end x=(LEFT - 7.0) y=(pixel(self.y(*value) + 4.0)) { (label) }
            }
            @for (value, label) in &self.x.ticks {
                path.axis d=(format!("M{} {floor}v4", self.x(*value))) {}
                text.middle x=(self.x(*value)) y=(floor + 17.0) { (label) }
            }
            (marks)
            path.axis d=(format!("M{LEFT} {floor}H{right}")) {}
            text.middle x=((LEFT + right) / 2.0) y=(HEIGHT - 4.0) { (across) }
            text x="0" y="9" { (up) }
        };
        svg(&format!("{up} by {across}"), self.width, HEIGHT, content)
    }

    /// Bars from the floor, each as its left, its right and its top.
    pub fn bars(&self, class: &str, bars: impl IntoIterator<Item = (f64, f64, f64)>) -> Markup {
        let floor = HEIGHT - BOTTOM;
        let bar = |(left, right, top)| {
            format!("M{} {floor}V{}H{}V{floor}z", self.x(left), self.y(top).min(floor - 1.5), self.x(right))
        };
        let path: String = bars.into_iter().map(bar).collect();
        html! { @if !path.is_empty() { path class={ "bars " (class) } d=(path) {} } }
    }

    pub fn dots(&self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Markup {
        dots(class, points.into_iter().map(|(x, y)| (self.x(x), self.y(y))))
    }

    pub fn line(&self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Markup {
        let points: Vec<_> =
            points.into_iter().map(|(x, y)| format!("{},{}", self.x(x), self.y(y))).collect();
        html! { polyline class={ "line " (class) } points=(points.join(" ")) {} }
    }

    /// The whole height between two values, shaded.
    pub fn band(&self, left: f64, right: f64) -> Markup {
        self.bars("band", [(left, right, self.y.high)])
    }

    /// A dashed upright line, named on the side that has more room.
    pub fn upright(&self, value: f64, label: &str) -> Markup {
        let x = self.x(value);
        let leftward = self.x.share(value) > 0.65;
        html! {
            path.rule d=(format!("M{x} {TOP}V{}", HEIGHT - BOTTOM)) {}
            text.strong.end[leftward] x=(pixel(x + if leftward { -6.0 } else { 6.0 })) y=(TOP + 10.0) { (label) }
        }
    }

    /// A dashed level line, named above its left end.
    pub fn level(&self, value: f64, label: &str) -> Markup {
        html! {
            path.rule d=(format!("M{LEFT} {}H{}", self.y(value), self.width - RIGHT)) {}
            text.strong x=(LEFT + 4.0) y=(pixel(self.y(value) - 6.0)) { (label) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_give_few_ticks_and_places_within_the_axis() {
        let cases: [&[f64]; 7] = [
            &[],
            &[0.0],
            &[2.0],
            &[7.0, 7.0],
            &[1e-300, 1e30],
            &[f64::NAN, f64::INFINITY, 0.02],
            &[3.0, 4e9],
        ];
        for values in cases {
            let high = values.iter().copied().filter(|value| *value < 1e18).fold(0.0, f64::max);
            for axis in [Axis::logarithmic(values.iter().copied()), Axis::counting(0.0, high)] {
                assert!((1..=MAX_TICKS + 1).contains(&axis.ticks.len()), "{values:?}: {:?}", axis.ticks);
                assert!(values.iter().all(|&value| (0.0..=1.0).contains(&axis.share(value))), "{values:?}");
            }
        }
    }
}
