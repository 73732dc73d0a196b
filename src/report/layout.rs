//! The boxes that a page is made of.

use maud::{Markup, html};

/// A command's own share of the page.
pub struct Content {
    pub headline: String,
    pub tiles: Markup,
    pub cards: Markup,
}

pub fn tile(name: &str, value: &str, remark: &str) -> Markup {
    html! { div { dt { (name) } dd.value { (value) } dd { (remark) } } }
}

/// A section half as wide as the page.
pub fn card(title: &str, caption: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } p.caption { (caption) } (body) } }
}

pub fn wide_card(title: &str, caption: &str, body: Markup) -> Markup {
    html! { section.wide { h2 { (title) } p.caption { (caption) } (body) } }
}

/// A bar in a table's cell, `share` of the full length.
pub fn meter(share: f64, class: &str) -> Markup {
    html! { span class={ "meter " (class) } { i style=(format!("width:{:.1}%", 100.0 * share)) {} } }
}
