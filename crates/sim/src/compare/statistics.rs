//! Means and ratios over seeds, with their uncertainty.

use serde::Serialize;

pub fn average(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn deviation(values: &[f64]) -> f64 {
    let mean = average(values);
    let squares = values.iter().map(|value| (value - mean).powi(2));
    (squares.sum::<f64>() / (values.len() - 1).max(1) as f64).sqrt()
}

/// Half the width of the mean's 95% confidence interval, by Student's t.
pub fn interval(values: &[f64]) -> f64 {
    let freedom = values.len() as f64 - 1.0;
    let t = match values.len() {
        ..=2 => 12.706,
        3 => 4.303,
        4 => 3.182,
        // Fisher's expansion, which is within 0.2% from here on.
        _ => 1.96 + 2.372 / freedom + 2.823 / freedom.powi(2) + 2.556 / freedom.powi(3),
    };
    t * deviation(values) / (values.len() as f64).sqrt()
}

/// One mean over another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ratio {
    pub ratio: f64,
    /// Half the width of its 95% confidence interval, which is zero for one seed.
    pub interval: f64,
}

impl Ratio {
    /// Each pair met the same seed, so what a seed does to both cancels out. `None` if the divisor is zero.
    pub fn of(pairs: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        let (above, below): (Vec<f64>, Vec<f64>) = pairs.unzip();
        let divisor = Some(average(&below)).filter(|mean| *mean > 0.0)?;
        let ratio = average(&above) / divisor;
        let residuals: Vec<f64> =
            above.iter().zip(&below).map(|(above, below)| above - ratio * below).collect();
        Some(Self { ratio, interval: interval(&residuals) / divisor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_follow_students_t_and_pairing_removes_what_seeds_share() {
        assert!((interval(&[1.0, 2.0, 3.0]) - 2.484).abs() < 1e-3);
        assert!((interval(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]) - 1.963).abs() < 3e-3);
        let halved = Ratio::of([(1.0, 2.0), (50.0, 100.0), (4.0, 8.0)].into_iter());
        assert_eq!(halved, Some(Ratio { ratio: 0.5, interval: 0.0 }));
        let noisy = Ratio::of([(1.0, 2.0), (2.0, 2.0), (3.0, 2.0)].into_iter()).unwrap();
        assert!(noisy.ratio == 1.0 && (noisy.interval - 1.242).abs() < 1e-3);
        assert_eq!(Ratio::of([(1.0, 0.0)].into_iter()), None);
    }
}
