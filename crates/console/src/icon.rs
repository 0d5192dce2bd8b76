//! The icons, as strokes on a grid of 16.

use maud::{Output, ToHtml, html};

#[derive(Clone, Copy)]
pub enum Icon {
    Alert,
    Ban,
    Chart,
    Check,
    Clock,
    Contrast,
    Cross,
    Exit,
    Eye,
    Flag,
    Inbox,
    Keyboard,
    Letter,
    List,
    Map,
    Merge,
    Play,
    Plus,
    Return,
    Shield,
}

impl ToHtml for Icon {
    fn append_html_to(&self, output: &mut Output) {
        const RING: &str = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";
        let (ring, strokes) = match self {
            Self::Alert => (RING, "M8 4.75v3.75M8 11v.1"),
            Self::Ban => (RING, "M3.75 12.25l8.5-8.5"),
            Self::Chart => ("", "M2 2v12h12M5 10.5l3-3.5 2 1.5L13.5 4"),
            Self::Check => (RING, "M5.25 8.25l2 2 3.5-4"),
            Self::Clock => (RING, "M8 4.75V8l2.25 1.5"),
            Self::Contrast => (RING, "M8 2v12M8 5h5M8 8h6M8 11h5"),
            Self::Cross => (RING, "M5.75 5.75l4.5 4.5M10.25 5.75l-4.5 4.5"),
            Self::Exit => ("", "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3"),
            Self::Eye => ("", "M1.5 8Q8-.5 14.5 8 8 16.5 1.5 8zM8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3"),
            Self::Flag => ("", "M3.5 14.5v-12h9.5l-2.5 3.25L13 9H3.5"),
            Self::Inbox => ("", "M1.75 9L4 3h8l2.25 6v4H1.75zM2 9h3.5l1 1.5h3l1-1.5H14"),
            Self::Keyboard => ("", "M1.5 4h13v8.5h-13zM4.5 7h.1M8 7h.1M11.5 7h.1M5.5 10h5"),
            Self::Letter => ("", "M1.75 3.5h12.5v9H1.75zM2 4l6 5 6-5"),
            Self::List => ("", "M6 4h8M6 8h8M6 12h8M2.5 4h.1M2.5 8h.1M2.5 12h.1"),
            Self::Map => ("", "M2 2h5v4H2zM9 10h5v4H9zM4.5 6v6H9"),
            Self::Merge => ("", "M4.5 5v9.5M5 5q1 4 5 4M4.5 1.5a1.75 1.75 0 1 0 .01 0M12 7.25a1.75 1.75 0 1 0 .01 0"),
            Self::Play => (RING, "M6.75 5.75v4.5L10.25 8z"),
            Self::Plus => ("", "M8 3v10M3 8h10"),
            Self::Return => ("", "M5.5 3l-3 3 3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7"),
            Self::Shield => ("", "M8 1.75l5.25 2V8q0 4.25-5.25 6.25Q2.75 12.25 2.75 8V3.75zM5.75 8l1.75 1.75 3-3.5"),
        };
        output.push(html! { svg .icon viewBox="0 0 16 16" aria-hidden="true" { path d={ (ring) (strokes) } {} } });
    }
}
