//! Results, in Markdown.

use std::fmt;

pub struct Table {
    title: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<'a>(title: &'static str, columns: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<String> = columns.into_iter().map(str::to_owned).collect();
        let rule = vec!["---".to_owned(); names.len()];
        Self { title, rows: vec![names, rule] }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let row: Vec<String> = [name.to_owned()].into_iter().chain(cells).collect();
        eprintln!("  {}", row.join("  "));
        self.rows.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n", self.title)?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied()
}

/// A dash stands for what was not measured.
pub fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".to_owned(),
        Some(value) if value.abs() < 10.0 => format!("{value:.2}"),
        Some(value) if value.abs() < 100.0 => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

pub fn under(value: Option<f64>, limit: f64) -> String {
    format!("under {limit}: {}", verdict(value.is_some_and(|value| value < limit)))
}

/// The router's share of the best peer's figure, against a goal of one part in `parts`.
pub fn share(router: Option<f64>, peers: &[Option<f64>], parts: u32) -> String {
    let best = peers.iter().flatten().copied().reduce(f64::min);
    let Some((router, best)) = router.zip(best) else { return format!("1/{parts}: no peer ran") };
    let met = router * f64::from(parts) <= best;
    format!("1/{parts}: {}, 1/{:.1}", verdict(met), best / router)
}
