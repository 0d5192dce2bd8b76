//! Charts, as SVG. The figures that each shows also stand beside it as text.

use maud::{Html, html};
use metacore_core::calibration::Report;

use crate::parts::{Tone, percent};

/// A share of a whole.
pub fn bar(share: f64, tone: Tone) -> Html {
    html! {
        svg .bar .(tone) aria-hidden="true" {
            rect .track width="100%" height="100%" rx="3" {}
            rect width=(percent(share)) height="100%" rx="3" {}
        }
    }
}

/// The share that proved right against the confidence that was stated. An honest arbiter lies on the diagonal.
pub fn reliability(report: &Report) -> Html {
    const SIDE: f64 = 260.0;
    const CURVE_STEPS: u8 = 50;
    let (x, y) = (|share: f64| (share * SIDE).round(), |share: f64| ((1.0 - share) * SIDE * 10.0).round() / 10.0);
    let fullest = report.bins.iter().map(|bin| bin.count).max().unwrap_or(1) as f64;
    // The fit says nothing of confidences that were never stated.
    let fit = report.platt.zip(report.bins.first().zip(report.bins.last())).map(|(platt, (first, last))| {
        let steps = (0..=CURVE_STEPS).map(|step| f64::from(step) / f64::from(CURVE_STEPS));
        let stated = steps.filter(|at| (first.low..=last.high).contains(at));
        stated.map(|at| format!("{},{} ", x(at), y(platt.scale(at)))).collect::<String>()
    });
    html! {
        figure {
            svg .chart viewBox="-52 -16 332 322" role="img"
                aria-label="The share that was right, by stated confidence" {
                @for tick in [0.0, 0.25, 0.5, 0.75, 1.0] {
                    path .grid d={ "M0 " (y(tick)) "H" (SIDE) "M" (x(tick)) " 0V" (SIDE) } {}
                    text x="-8" y=(y(tick) + 4.0) text-anchor="end" { (percent(tick)) }
                    text x=(x(tick)) y=(SIDE + 18.0) text-anchor="middle" { (tick) }
                }
                text x=(SIDE / 2.0) y=(SIDE + 38.0) text-anchor="middle" { "Stated confidence" }
                text transform="rotate(-90)" x=(-SIDE / 2.0) y="-42" text-anchor="middle" { "Proved right" }
                path .ideal d={ "M0 " (SIDE) "L" (SIDE) " 0" } {}
                @if let Some(points) = fit { polyline .fit points=(points) {} }
                @for bin in &report.bins {
                    circle cx=(x(bin.confidence)) cy=(y(bin.accuracy))
                        r=((3.0 + 6.0 * (bin.count as f64 / fullest).sqrt()).round()) {
                        title { (percent(bin.accuracy)) " of " (bin.count) " were right" }
                    }
                }
            }
            figcaption .muted {
                "Dots are labels, and the line is their fit. Below the diagonal the arbiter is too sure."
            }
        }
    }
}
