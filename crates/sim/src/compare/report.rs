//! The comparison as one HTML page that loads nothing and runs no script.

use itertools::Itertools;
use spotlevel_core::model::{Arch, duration};

use super::{
    COLUMNS, Comparison, RegionResult, Standing,
    observer::{Point, ZonePoint},
    plot::{Plot, Series, escape},
};

impl Comparison {
    pub fn html(&self) -> String {
        let (name, description) = (escape(&self.scenario), escape(&self.description));
        let (style, figures) = (include_str!("report.css"), table(&self.policies));
        let notes = self.footnotes().iter().map(|note| escape(note)).join("<br>");
        let regions = self.regions.iter().map(|region| self.section(region)).join("\n");
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{name}: a spotlevel simulation</title>
<style>{style}</style>
<h1>Simulation: {name}</h1>
<p>{description}</p>
{figures}
<p class="note">{notes}</p>
{regions}
</html>
"#
        )
    }

    fn section(&self, result: &RegionResult) -> String {
        let (region, span) = (escape(result.region.as_str()), duration::format(result.duration));
        let figures = if self.regions.len() > 1 { table(&result.policies) } else { String::new() };
        let overall = [
            result.policies_plot("Pending pods", |point| point.pending_pods),
            result.policies_plot("Cost so far, in modelled dollars", |point| point.cost_usd),
        ];
        let each = result.policies.iter().map(|standing| {
            let plots = Arch::ALL.iter().flat_map(|arch| result.zone_plots(standing, *arch));
            format!("<h3>{}</h3>{}", standing.name.label(), grid(plots))
        });
        format!(
            r#"<h2>{region}, {span}</h2>{figures}<p class="note">The plots show seed {}. Under a plot of vCPUs, each zone has a band that darkens as more of its types have no Spot capacity.</p>{}{}"#,
            self.seeds[0],
            grid(overall.into_iter()),
            each.format("\n"),
        )
    }
}

impl RegionResult {
    fn policies_plot(&self, title: &str, value: fn(&Point) -> f64) -> Plot {
        let line = |standing: &Standing| Series {
            name: standing.name.label(),
            points: standing.course.iter().map(|point| (point.at, value(point))).collect(),
        };
        let highest = self.policies.iter().flat_map(|it| &it.course).map(value).fold(0.0, f64::max);
        let lines = self.policies.iter().map(line).collect();
        Plot { title: title.to_owned(), duration: self.duration, highest, lines, strips: Vec::new() }
    }

    /// None for an architecture that no policy launched, and no weights for a model.
    fn zone_plots(&self, standing: &Standing, arch: Arch) -> Vec<Plot> {
        let everyone = self.policies.iter().flat_map(|it| &it.course).flat_map(|point| &point.zones);
        let most = everyone.filter(|((own, _), _)| *own == arch).map(|(_, zone)| zone.vcpus).max();
        let Some(most) = most.filter(|most| *most > 0) else { return Vec::new() };
        let by_zone = |value: fn(&ZonePoint) -> Option<f64>| {
            let zones = standing.course.iter().take(1).flat_map(|point| point.zones.keys());
            let series = zones.filter(|(own, _)| *own == arch).map(|key| Series {
                name: key.1.to_string(),
                points: standing
                    .course
                    .iter()
                    .filter_map(|it| Some((it.at, value(&it.zones[key])?)))
                    .collect(),
            });
            series.collect_vec()
        };
        let vcpus = Plot {
            title: format!("{arch} vCPUs in each zone"),
            duration: self.duration,
            highest: most.into(),
            lines: by_zone(|zone| Some(zone.vcpus.into())),
            strips: by_zone(|zone| Some(1.0 - zone.in_stock)),
        };
        let weights = (!standing.model).then(|| Plot {
            title: format!("{arch} weight of each zone"),
            duration: self.duration,
            highest: 1.0,
            lines: by_zone(|zone| zone.weight),
            strips: Vec::new(),
        });
        [vcpus].into_iter().chain(weights).collect()
    }
}

fn grid(plots: impl Iterator<Item = Plot>) -> String {
    format!(r#"<div class="plots">{}</div>"#, plots.map(|plot| plot.html()).format("\n"))
}

fn table(standings: &[Standing]) -> String {
    let headings = COLUMNS.iter().map(|column| format!("<th>{}</th>", column.heading)).join("");
    let rows = standings.iter().map(|standing| {
        let cells = standing.cells().map(|(mean, spread)| {
            format!(
                "<td>{mean}{}</td>",
                spread.map(|it| format!("<small>± {it}</small>")).unwrap_or_default()
            )
        });
        format!("<tr><th>{}</th>{}</tr>", standing.name.label(), cells.format(""))
    });
    format!(
        r#"<div class="scroll"><table><thead><tr><th>policy</th>{headings}</tr></thead><tbody>{}</tbody></table></div>"#,
        rows.format("\n")
    )
}
