//! Line plots over time, as SVG.

use std::time::Duration;

use itertools::Itertools;

const WIDTH: f64 = 560.0;
const LEFT: f64 = 46.0;
const RIGHT: f64 = 14.0;
const TOP: f64 = 8.0;
const PLOT_HEIGHT: f64 = 150.0;
const AXIS_HEIGHT: f64 = 20.0;
const STRIP_HEIGHT: f64 = 9.0;
/// Okabe and Ito's, which stay apart under colour blindness, and two more.
const COLOURS: [&str; 9] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7f7f7f", "#785ef0", "#a6761d"];

pub struct Series {
    pub name: String,
    pub points: Vec<(Duration, f64)>,
}

pub struct Plot {
    pub title: String,
    pub duration: Duration,
    /// Plots that are to be compared share it.
    pub highest: f64,
    pub lines: Vec<Series>,
    /// Bands under the axis, one for each line, which darken as their value goes from 0 to 1.
    pub strips: Vec<Series>,
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].iter().map(|factor| factor * power).find(|step| *step >= rough).unwrap_or(10.0 * power)
}

impl Plot {
    pub fn html(&self) -> String {
        let title = escape(&self.title);
        let colours = || COLOURS.iter().cycle();
        let legend = (self.lines.iter().zip(colours()))
            .map(|(line, colour)| {
                format!(r#"<span><i style="background:{colour}"></i>{}</span>"#, escape(&line.name))
            })
            .join(" ");
        let lines = self.lines.iter().zip(colours()).map(|(line, colour)| self.line(line, colour)).join("");
        let strips = (0..)
            .zip(self.strips.iter().zip(colours()))
            .map(|(row, (it, colour))| self.strip(row, it, colour));
        let height = TOP + PLOT_HEIGHT + AXIS_HEIGHT + STRIP_HEIGHT * self.strips.len() as f64;
        format!(
            r#"<figure><figcaption>{title}</figcaption><svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}">{}{lines}{}</svg><p class="legend">{legend}</p></figure>"#,
            self.axes(),
            strips.format(""),
        )
    }

    fn x(&self, at: Duration) -> f64 {
        LEFT + (WIDTH - LEFT - RIGHT) * at.div_duration_f64(self.duration)
    }

    fn value_step(&self) -> f64 {
        round_step(self.highest.max(1.0) / 5.0)
    }

    fn value_ticks(&self) -> u32 {
        (self.highest.max(1.0) / self.value_step()).ceil() as u32
    }

    fn y(&self, value: f64) -> f64 {
        TOP + PLOT_HEIGHT * (1.0 - value / (self.value_step() * f64::from(self.value_ticks())))
    }

    fn axes(&self) -> String {
        let decimals = usize::from(self.value_step() < 1.0);
        let values = (0..=self.value_ticks()).map(|nth| f64::from(nth) * self.value_step()).map(|value| {
            let (y, end, label) = (self.y(value), WIDTH - RIGHT, LEFT - 6.0);
            format!(
                r#"<path class="grid" d="M{LEFT} {y:.1}H{end}"/><text x="{label}" y="{y:.1}" dy="3" text-anchor="end">{value:.decimals$}</text>"#
            )
        });
        let minutes = self.duration.as_secs() / 60;
        let steps = [1, 5, 15, 30, 60, 120, 240, 720, 1440, 7 * 1440];
        let step = steps.into_iter().find(|step| minutes / step <= 8).unwrap_or(60 * 1440);
        let (unit, name) =
            [(1440, "d"), (60, "h")].into_iter().find(|(unit, _)| step >= *unit).unwrap_or((1, "m"));
        let times = (0..=minutes).step_by(step as usize).map(|minute| {
            let (x, y) = (self.x(Duration::from_secs(60 * minute)), TOP + PLOT_HEIGHT + 14.0);
            format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{}{name}</text>"#, minute / unit)
        });
        values.chain(times).collect()
    }

    fn line(&self, line: &Series, colour: &str) -> String {
        let mut points =
            line.points.iter().map(|(at, value)| format!("{:.1},{:.1}", self.x(*at), self.y(*value)));
        format!(r#"<polyline stroke="{colour}" points="{}"/>"#, points.join(" "))
    }

    fn strip(&self, row: u32, strip: &Series, colour: &str) -> String {
        let y = TOP + PLOT_HEIGHT + AXIS_HEIGHT + STRIP_HEIGHT * f64::from(row);
        let tenths = strip.points.iter().map(|(at, value)| (self.x(*at), (value * 10.0).round()));
        let runs = tenths.coalesce(|one, next| if one.1 == next.1 { Ok(next) } else { Err((one, next)) });
        let mut left = LEFT;
        let bands = runs.map(|(right, tenths)| {
            let x = std::mem::replace(&mut left, right);
            let (width, height, opacity) = (right - x, STRIP_HEIGHT - 2.0, 0.08 + 0.092 * tenths);
            format!(
                r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" opacity="{opacity:.2}"/>"#
            )
        });
        format!(r#"<g fill="{colour}"><title>{}</title>{}</g>"#, escape(&strip.name), bands.format(""))
    }
}
