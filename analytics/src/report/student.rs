//! Quantiles of Student's t distribution, for degrees of freedom that need not be whole.

use std::f64::consts::FRAC_PI_2;

use super::Confidence;

/// The steps of Simpson's rule. With this many, a quantile is right to about ten digits.
const STEPS: u32 = 8192;

/// The `t` such that the distribution lies between `-t` and `t` with this confidence. `freedom` is at
/// least 1.
///
/// With `t = √freedom · tan(angle)`, the density over the angle is `cos(angle)^(freedom − 1)` times a
/// constant. So the quantile is the angle up to which that curve has the wanted share of its area.
pub(super) fn quantile(confidence: Confidence, freedom: f64) -> f64 {
    let density = |angle: f64| match angle.sin() {
        // Near 0 the cosine rounds to 1, and near a right angle the sine does.
        sine @ ..0.5 => ((-sine * sine).ln_1p() * (freedom - 1.0) / 2.0).exp(),
        _ => angle.cos().powf(freedom - 1.0),
    };
    // Beyond this angle the density is below e⁻⁷⁰.
    let end = (12.0 / freedom.sqrt()).min(FRAC_PI_2);
    // Just above one degree of freedom the curve falls vertically at its end, so the steps shrink there.
    let area = |from: f64| {
        let width = end - from;
        simpson(|x| density(end - width * x.powi(4)) * 4.0 * width * x.powi(3))
    };
    let tail = area(0.0) * (1.0 - f64::from(confidence as u32) / 100.0);
    // The tail's area is convex, so Newton's method approaches the angle from below.
    let mut angle = 0.0;
    for _ in 0..16 {
        let step = (area(angle) - tail) / density(angle);
        angle += step;
        if step < angle * 1e-12 {
            break;
        }
    }
    freedom.sqrt() * angle.tan()
}

/// The integral of `curve` from 0 to 1.
fn simpson(curve: impl Fn(f64) -> f64) -> f64 {
    let weight = |step: u32| match step {
        0 | STEPS => 1.0,
        _ => f64::from(2 + 2 * (step % 2)),
    };
    let terms = (0..=STEPS).map(|step| weight(step) * curve(f64::from(step) / f64::from(STEPS)));
    terms.sum::<f64>() / f64::from(3 * STEPS)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of `scipy.stats.t.ppf`.
    #[test]
    fn quantiles_are_scipys() {
        for (confidence, freedom, expected) in [
            (Confidence::NinetyNine, 1.0, 63.6567411629),
            (Confidence::NinetyNine, 1.05, 52.7551497864),
            (Confidence::NinetyFive, 1.7, 5.1188389883),
            (Confidence::Ninety, 2.0, 2.9199855804),
            (Confidence::NinetyFive, 11.3, 2.1938768963),
            (Confidence::NinetyNine, 58.0, 2.6632869535),
            (Confidence::Ninety, 640.5, 1.6472361233),
            (Confidence::NinetyFive, 300000000.0, 1.9599639924),
        ] {
            let found: f64 = quantile(confidence, freedom);
            assert!(
                (found / expected - 1.0).abs() < 1e-9,
                "{found} at {freedom}"
            );
        }
    }
}
